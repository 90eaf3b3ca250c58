#include "server/schedule/bind.h"

#include <inttypes.h>

static bool within(const gpureduce_array *array, uint64_t bytes)
{
    return array->offset <= bytes && gr_array_bytes(array) <= bytes - array->offset;
}

/* A client may view a named array in another shape. But once a replacement has changed its shape, a
 * job that was made for the old one would read nonsense, or only a part. */
static gpureduce_status check_named(const gr_handle *handle, const gpureduce_array *array,
                                    const gr_claim *claim, uid_t uid, gr_error *error)
{
    const gr_name *name = handle->name;
    const gr_shape *now = &name->shape;
    const gr_shape *then = &handle->opened;
    if (claim->writes && name->uid != uid && !(name->access & GPUREDUCE_OTHERS_WRITE))
        return gr_fail(error, GPUREDUCE_DENIED,
                       "the job writes %s, but \"%.120s\" is open to others for reading only",
                       gr_role_word(claim->role), name->text);
    bool replaced = now->dtype != then->dtype || now->rows != then->rows || now->cols != then->cols;
    if (!replaced && array->dtype == now->dtype && within(array, name->bytes))
        return GPUREDUCE_OK;
    return gr_fail(error, replaced ? GPUREDUCE_STALE : GPUREDUCE_INVALID,
                   "%s is %" PRIu64 " x %" PRIu64 " %s from byte %" PRIu64
                   ", but \"%.80s\" %s %" PRIu64 " x %" PRIu64 " %s",
                   gr_role_word(claim->role), array->rows, array->cols, gr_dtype_word(array->dtype),
                   array->offset, gr_name_text(name, uid), replaced ? "was replaced by" : "is",
                   now->rows, now->cols, gr_dtype_word(now->dtype));
}

/* Kernels trust a plan's content, so a plan is never anything else, and nothing else is a plan. */
static gpureduce_status check_buffer(const gr_buffer *buffer, const gpureduce_array *array,
                                     unsigned role, gr_error *error)
{
    const gr_buffer_source *source = &buffer->source;
    if (source->kind == GR_BUFFER_PLAN &&
        (array->dtype != GPUREDUCE_PLAN || array->offset || array->rows != source->entries ||
         array->cols != source->groups))
        return gr_fail(error, GPUREDUCE_INVALID,
                       "%s lies in a plan of %" PRIu64 " entries in %" PRIu64
                       " groups, which can only be used whole and as that",
                       gr_role_word(role), source->entries, source->groups);
    if (source->kind != GR_BUFFER_PLAN && array->dtype == GPUREDUCE_PLAN)
        return gr_fail(error, GPUREDUCE_INVALID, "%s has the type plan, but its buffer is no plan",
                       gr_role_word(role));
    if (!within(array, buffer->bytes))
        return gr_fail(error, GPUREDUCE_INVALID,
                       "%s needs %" PRIu64 " bytes from byte %" PRIu64
                       ", but its buffer has %" PRIu64,
                       gr_role_word(role), gr_array_bytes(array), array->offset, buffer->bytes);
    return GPUREDUCE_OK;
}

static gpureduce_status bind_buffer(gr_chain *chain, const gr_view *view, gr_step *step,
                                    unsigned role, bool writes, gr_error *error)
{
    gpureduce_array *array = gr_job_array(&step->job, (int)role);
    gr_claim *claim = &chain->claims[chain->claim_count];
    claim->handle = gr_array_handle(array);
    claim->role = (unsigned char)role;
    claim->writes = writes;
    gr_handle *handle = gr_handles_find(view->handles, claim->handle);
    /* The handle of a chain that is still being prepared holds nothing yet. */
    if (!handle || !(handle->buffer || handle->name))
        return gr_fail(error, GPUREDUCE_NOT_FOUND,
                       "%s lies in buffer %" PRIu64 ", which this connection does not have",
                       gr_role_word(role), claim->handle);
    if (handle->name &&
        (gr_names_follow(view->names, view->uid, &handle->name, error) != GPUREDUCE_OK ||
         check_named(handle, array, claim, view->uid, error) != GPUREDUCE_OK))
        return error->status;
    gr_buffer *buffer = handle->name ? handle->name->buffer : handle->buffer;
    if (check_buffer(buffer, array, role, error) != GPUREDUCE_OK)
        return error->status;

    claim->buffer = buffer;
    claim->generation = handle->name ? handle->name->generation : 0;
    claim->begin = array->offset;
    claim->end = array->offset + gr_array_bytes(array);
    chain->claim_count++;
    array->buffer = NULL;
    array->data = buffer->address;
    gr_buffer_kind kind = buffer->source.kind;
    step->host_roles |= kind == GR_BUFFER_HOST ? GR_BIT(role) : 0;
    step->foreign_roles |= kind == GR_BUFFER_VMM || kind == GR_BUFFER_IPC ? GR_BIT(role) : 0;
    return GPUREDUCE_OK;
}

static gpureduce_status bind_inline(gr_chain *chain, const gr_view *view, gr_step *step,
                                    unsigned role, bool last, gr_error *error)
{
    gpureduce_array *array = gr_job_array(&step->job, (int)role);
    uint64_t bytes = gr_array_bytes(array);
    if (bytes == 0)
        return GPUREDUCE_OK;
    if (role != GR_OUT || !last)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "%s has no buffer; only the last out may be inline", gr_role_word(role));
    if (bytes > GPUREDUCE_MAX_INLINE || array->offset)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "out has no buffer and %" PRIu64 " bytes from byte %" PRIu64
                       ", but an inline result has at most %d, from byte 0",
                       bytes, array->offset, GPUREDUCE_MAX_INLINE);
    if (step->job.flags & GPUREDUCE_ACCUMULATE)
        return gr_fail(error, GPUREDUCE_INVALID, "accumulate needs out to lie in a buffer");
    chain->slot = gr_slots_take(view->slots);
    if (!chain->slot)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "the daemon has no room for another result");
    chain->inline_bytes = bytes;
    array->data = chain->slot;
    step->host_roles |= GR_BIT(role);
    return GPUREDUCE_OK;
}

/* gr_job_place() compares addresses, and so misses one memfd that is mapped twice. */
static gpureduce_status check_aliases(const gr_claim *claims, const gr_claim *end, gr_error *error)
{
    for (const gr_claim *a = claims; a < end; a++) {
        if (a->role < GR_OUT || a->buffer->region->buffers == 1)
            continue;
        for (const gr_claim *b = claims; b < a; b++)
            if (gr_claims_overlap(a, b) && a->buffer->region == b->buffer->region)
                return gr_fail(error, GPUREDUCE_INVALID, "%s overlaps %s: both lie in one memfd",
                               gr_role_word(a->role), gr_role_word(b->role));
    }
    return GPUREDUCE_OK;
}

/* A look-up reads a few rows of its table, however large that is. */
static uint64_t traffic_of(const gpureduce_job *job)
{
    uint64_t rows = job->operation == GPUREDUCE_GATHER ? 0
                    : job->gather.dtype                ? job->gather.rows
                                                       : job->x.rows;
    return rows * job->x.cols * gr_dtype_size(job->x.dtype) + gr_array_bytes(&job->out);
}

static gpureduce_status bind_arrays(gr_chain *chain, const gr_view *view, gr_step *step,
                                    uint32_t roles, bool last, gr_error *error)
{
    gpureduce_job *job = &step->job;
    step->host_roles = step->foreign_roles = 0;
    GR_EACH_ROLE (role, roles) {
        bool writes = gr_job_writable(job) & GR_BIT(role);
        gpureduce_status status = gr_job_array(job, (int)role)->buffer
                                      ? bind_buffer(chain, view, step, role, writes, error)
                                      : bind_inline(chain, view, step, role, last, error);
        if (status != GPUREDUCE_OK)
            return status;
    }
    chain->traffic += traffic_of(job);
    chain->step_count++;
    return GPUREDUCE_OK;
}

gpureduce_status gr_chain_check(const gpureduce_job *job, gr_error *error)
{
    if (job->operation == GPUREDUCE_MAKE_PLAN)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "make_plan is no job for the daemon, where only a plan request makes one");
    return gr_job_check(job, error);
}

gpureduce_status gr_chain_append(gr_chain *chain, const gr_view *view, const gpureduce_job *job,
                                 bool last, gr_error *error)
{
    gr_step *step = &chain->steps[chain->step_count];
    const gr_claim *claims = chain->claims + chain->claim_count;
    step->job = *job;
    if (bind_arrays(chain, view, step, gr_job_roles(job), last, error) != GPUREDUCE_OK ||
        gr_job_place(&step->job, error) != GPUREDUCE_OK)
        return error->status;
    return check_aliases(claims, chain->claims + chain->claim_count, error);
}

gpureduce_status gr_chain_plan(gr_chain *chain, const gr_view *view, const gr_request *request,
                               gr_error *error)
{
    gpureduce_job *job = &chain->steps->job;
    *job = gpureduce_job_of(GPUREDUCE_MAKE_PLAN, GPUREDUCE_SUM);
    job->flags = request->flags;
    job->index = request->index;
    if (gr_job_output(job, request->groups, &job->out, error) != GPUREDUCE_OK)
        return error->status;
    return bind_arrays(chain, view, chain->steps, GR_BIT(GR_INDEX), false, error);
}

/* No one else can reach the plan until it is made, so it needs no claim. */
gpureduce_status gr_chain_aim_plan(gr_chain *chain, gr_buffer *plan, gr_error *error)
{
    chain->steps->job.out.data = plan->address;
    return gr_job_place(&chain->steps->job, error);
}

bool gr_chain_current(const gr_chain *chain, const gr_view *view)
{
    for (const gr_claim *claim = chain->claims; claim < chain->claims + chain->claim_count;
         claim++) {
        const gr_handle *handle = gr_handles_find(view->handles, claim->handle);
        if (!handle || (handle->name &&
                        (!handle->name->buffer || handle->name->generation != claim->generation)))
            return false;
    }
    return true;
}

void gr_chain_hold(const gr_chain *chain)
{
    for (size_t i = 0; i < chain->claim_count; i++)
        gr_buffer_ref(chain->claims[i].buffer);
}

void gr_chain_let_go(const gr_chain *chain)
{
    for (size_t i = 0; i < chain->claim_count; i++)
        gr_buffer_unref(chain->claims[i].buffer);
}
