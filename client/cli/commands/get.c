/* The get command. With --reset, the values that it has read exist nowhere else, so it either
 * writes all of them out or puts them back, whichever error or signal it meets. */
#include "client/cli/base/report.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/interrupt.h"
#include "client/cli/io/output.h"
#include "proto/job/job.h"

#include <math.h>
#include <stdlib.h>

/* Combines each element of the job's copy into the same element of the array that it reset. */
static bool merge(const gr_remote *remote, const gpureduce_job *reset, gpureduce_operator op)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, op);
    job.flags = GPUREDUCE_ACCUMULATE;
    job.per = GPUREDUCE_PER_ROW;
    job.x = reset->out;
    job.out = reset->x;
    job.x.rows = job.out.rows = gr_array_elements(&reset->x);
    job.x.cols = job.out.cols = 1;
    return gpureduce_call(remote->client, &job) == GPUREDUCE_OK;
}

/* Returns the type's largest value if `high` is set, and otherwise its smallest. */
static gr_value extreme_of(gpureduce_dtype dtype, bool high)
{
    if (!gr_dtype_is_integer(dtype))
        return gr_real_value(high ? INFINITY : -INFINITY);
    int64_t largest = dtype == GPUREDUCE_I32 ? INT32_MAX : INT64_MAX;
    return gr_integer_value(high ? largest : -largest - 1);
}

/* Returns the value that a reset leaves in an element of this type. */
static gr_value left_by_reset(gpureduce_dtype dtype, double fill)
{
    uint64_t element = 0;
    bool is_whole = gr_dtype_is_integer(dtype) && isfinite(fill);
    gr_value value = is_whole ? gr_integer_value((int64_t)fill) : gr_real_value(fill);
    return gr_element_store(&element, dtype, 0, value) ? gr_element_load(&element, dtype, 0)
                                                       : extreme_of(dtype, fill > 0);
}

/* A NaN counts as below and as above, since both min and max keep it. */
static bool is_below(gr_value a, gr_value b)
{
    return a.is_integer ? a.integer < b.integer : !(a.real >= b.real);
}

/* Starting from the fill, a higher value must have come from max and a lower one from min, so each
 * is put back with that operator. */
static bool merge_extremes(const gr_remote *remote, const gpureduce_job *reset)
{
    const gpureduce_array *copy = &reset->out;
    gpureduce_dtype dtype = copy->dtype;
    gr_value fill = left_by_reset(dtype, reset->fill);
    void *taken = malloc(gr_array_bytes(copy) + 1);
    bool merged = taken != NULL;
    if (taken)
        memcpy(taken, copy->data, gr_array_bytes(copy));
    for (int lower = 0; merged && lower <= 1; lower++) {
        for (uint64_t at = 0; at < gr_array_elements(copy); at++) {
            gr_value value = gr_element_load(taken, dtype, at);
            bool moved = lower ? is_below(value, fill) : is_below(fill, value);
            gr_element_store(copy->data, dtype, at, moved ? value : extreme_of(dtype, lower));
        }
        merged = merge(remote, reset, lower ? GPUREDUCE_MIN : GPUREDUCE_MAX);
    }
    free(taken);
    return merged;
}

/* Puts the values back, combined with whatever has been accumulated since, by the operator whose
 * identity the fill is. This needs no new buffer, which a quota could refuse. */
static bool undo_reset(const gr_remote *remote, const gpureduce_job *reset)
{
    if (isinf(reset->fill))
        return merge(remote, reset, reset->fill > 0 ? GPUREDUCE_MIN : GPUREDUCE_MAX);
    /* Integer sums and products are i64, so only min and max can accumulate into i32. */
    if (reset->x.dtype != GPUREDUCE_I32 && (reset->fill == 0 || reset->fill == 1))
        return merge(remote, reset, reset->fill == 0 ? GPUREDUCE_SUM : GPUREDUCE_PROD);
    return merge_extremes(remote, reset);
}

static bool check_get(const gr_arguments *arguments)
{
    if (arguments->fill != 0 && !(arguments->flags & GPUREDUCE_RESET))
        return gr_misuse("--fill goes with --reset");
    return !isnan(arguments->fill) ||
           gr_misuse("--fill is nan, which would hide all that is accumulated after the reset");
}

static bool get(const gr_arguments *arguments, gr_remote *remote, gr_output *output)
{
    const char *name = gr_name_operand(arguments);
    bool resets = arguments->flags & GPUREDUCE_RESET;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.flags = arguments->flags;
    job.fill = arguments->fill;
    if (!gr_output_open(output, arguments->outputs.paths[0], arguments->json) ||
        !gr_remote_open(remote) || !gr_remote_find(remote, name, &job.x))
        return false;
    if (job.x.dtype == GPUREDUCE_PLAN)
        return gr_refuse("%s is a plan, which cannot be read", name) ||
               gr_hint("Use it as --index @%s.", name);
    job.out = job.x;
    if (!gr_remote_allocate(remote, GPUREDUCE_HOST, &job.out) ||
        (resets && !gr_interrupt_defer(output->file.stream)) || !gr_remote_call(remote, &job))
        return false;

    gr_nd_shape shape = gr_nd_shape_of(job.out.rows, job.out.cols);
    if (gr_output_write(output, remote, &job.out, &shape) && gr_outputs_commit(output, 1))
        return true;
    if (!resets)
        return false;
    gr_interrupt_blame();
    return gr_hint(undo_reset(remote, &job) ? "What was read has been put back into %s."
                                            : "%s was reset, and what it held is lost.",
                   name);
}

bool gr_run_get(const gr_arguments *arguments, gr_remote *remote)
{
    gr_output output = {0};
    bool done = check_get(arguments) && get(arguments, remote, &output);
    gr_outputs_close(&output, 1);
    return done;
}
