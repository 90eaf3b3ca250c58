/* The get command. With --reset, the values that it has read exist nowhere else, so it either
 * writes all of them out or puts them back, whichever error or signal it meets. */
#include "client/cli/base/report.h"
#include "client/cli/commands/keys.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/interrupt.h"
#include "client/cli/io/local_array.h"
#include "client/cli/io/output.h"
#include "proto/job/job.h"

#include <math.h>
#include <string.h>

enum { PIECE_BYTES = 256 << 10 };

/* A run of consecutive elements that is being put back. Both arrays are vectors. */
typedef struct piece {
    const void *taken;      /* The values that the reset took. */
    gpureduce_array shared; /* Shared memory, through which they go back. */
    gpureduce_array home;   /* Their part of the named array. */
} piece;

/* Combines each element of the piece's shared memory into the same element of its home. */
static bool merge(const gr_remote *remote, const piece *part, gpureduce_operator op)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, op);
    job.flags = GPUREDUCE_ACCUMULATE;
    job.per = GPUREDUCE_PER_ROW;
    job.x = part->shared;
    job.out = part->home;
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
static bool merge_extremes(const gr_remote *remote, const piece *part, double reset_fill)
{
    gpureduce_dtype dtype = part->home.dtype;
    gr_value fill = left_by_reset(dtype, reset_fill);
    for (int lower = 0; lower <= 1; lower++) {
        for (uint64_t at = 0; at < part->home.rows; at++) {
            gr_value value = gr_element_load(part->taken, dtype, at);
            bool moved = lower ? is_below(value, fill) : is_below(fill, value);
            gr_element_store(part->shared.data, dtype, at,
                             moved ? value : extreme_of(dtype, lower));
        }
        if (!merge(remote, part, lower ? GPUREDUCE_MIN : GPUREDUCE_MAX))
            return false;
    }
    return true;
}

/* Puts values back, combined with whatever has been accumulated since, by the operator whose
 * identity the fill is. */
static bool put_back(const gr_remote *remote, const piece *part, double fill)
{
    memcpy(part->shared.data, part->taken, gr_array_bytes(&part->shared));
    if (isinf(fill))
        return merge(remote, part, fill > 0 ? GPUREDUCE_MIN : GPUREDUCE_MAX);
    /* Integer sums and products are i64, so only min and max can accumulate into i32. */
    if (part->home.dtype != GPUREDUCE_I32 && (fill == 0 || fill == 1))
        return merge(remote, part, fill == 0 ? GPUREDUCE_SUM : GPUREDUCE_PROD);
    return merge_extremes(remote, part, fill);
}

/* Makes the shared memory that undo_reset() needs. That is done before the reset, because a quota
 * could refuse it afterwards. */
static bool reserve_for_undo(const gr_remote *remote, const gpureduce_array *named,
                             gpureduce_array *reserved)
{
    uint64_t elements = gr_array_elements(named);
    uint64_t most = PIECE_BYTES / gr_dtype_size(named->dtype);
    *reserved = gpureduce_array_at(NULL, named->dtype, elements < most ? elements : most, 1);
    return gr_remote_allocate(remote, GPUREDUCE_HOST, reserved);
}

static bool undo_reset(const gr_remote *remote, const gpureduce_array *named, const char *taken,
                       double fill, const gpureduce_array *reserved)
{
    uint64_t elements = gr_array_elements(named);
    for (uint64_t at = 0; at < elements; at += reserved->rows) {
        uint64_t rows = elements - at < reserved->rows ? elements - at : reserved->rows;
        uint64_t offset = at * gr_dtype_size(named->dtype);
        piece part = {taken + offset, *reserved,
                      gpureduce_array_in(named->buffer, offset, named->dtype, rows, 1)};
        part.shared.rows = rows;
        if (!put_back(remote, &part, fill))
            return false;
    }
    return true;
}

static bool check_get(const gr_arguments *arguments)
{
    if (arguments->keys && (arguments->flags & GPUREDUCE_RESET))
        return gr_misuse("give --keys or --reset, not both");
    if (arguments->fill != 0 && !(arguments->flags & GPUREDUCE_RESET))
        return gr_misuse("--fill goes with --reset");
    return !isnan(arguments->fill) ||
           gr_misuse("--fill is nan, which would hide all that is accumulated after the reset");
}

static bool write_out(const gr_remote *remote, gr_output *output, const gpureduce_array *values)
{
    gr_nd_shape shape = gr_nd_shape_of(values->rows, values->cols);
    return gr_output_write(output, remote, values, &shape) && gr_outputs_commit(output, 1);
}

static bool get_and_reset(const gr_arguments *arguments, const gr_remote *remote,
                          const gpureduce_array *named, gr_output *output, gpureduce_array *values)
{
    const char *name = gr_name_operand(arguments, 0);
    gpureduce_array reserved = {0};
    if (gr_dtype_is_quantised(named->dtype))
        return gr_refuse("%s is %s, which cannot be reset", name, gr_dtype_word(named->dtype));
    if (!gr_local_array_new(named, values) || !reserve_for_undo(remote, named, &reserved) ||
        !gr_interrupt_defer(output->file.stream) ||
        !gr_succeeded(gpureduce_get_and_fill(remote->client, named, values->data, arguments->fill)))
        return false;
    if (write_out(remote, output, values))
        return true;
    gr_interrupt_blame();
    return gr_hint(undo_reset(remote, named, values->data, arguments->fill, &reserved)
                       ? "What was read has been put back into %s."
                       : "%s was reset, and some or all of what it held is lost.",
                   name);
}

/* Reads the values that quantised rows stand for, by looking each row up in a bag of its own. */
static bool dequantise(const gr_remote *remote, const gpureduce_array *table,
                       gpureduce_array *values)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.tables = table;
    job.table_count = 1;
    job.out = gpureduce_array_at(NULL, GPUREDUCE_F32, table->rows, table->cols);
    if (!gr_local_array_new(&job.out, values) || !gr_local_row_numbers(table->rows, &job.index))
        return false;
    job.out = *values;
    gpureduce_allow_staging(remote->client);
    bool done = gr_remote_call(remote, &job);
    gr_local_array_free(&job.index);
    return done;
}

static bool read_values(const gr_remote *remote, const gpureduce_array *named,
                        gpureduce_array *values)
{
    if (gr_dtype_is_quantised(named->dtype))
        return dequantise(remote, named, values);
    return gr_local_array_new(named, values) &&
           gr_succeeded(gpureduce_get(remote->client, named, values->data, 0));
}

static bool get(const gr_arguments *arguments, gr_remote *remote, gr_output *output,
                gpureduce_array *values)
{
    const char *name = gr_name_operand(arguments, 0);
    gpureduce_array named;
    if (!gr_output_open(output, arguments->outputs.items[0], arguments->json) ||
        !gr_remote_open(remote) || !gr_remote_find(remote, name, &named))
        return false;
    if (arguments->keys) {
        gpureduce_array keys;
        return gr_keys_required(&named, name, "--keys") &&
               gr_keys_list(remote, &named, values, &keys) && write_out(remote, output, &keys);
    }
    if (gr_is_keyed(&named))
        return gr_refuse_keyed(name);
    if (named.dtype == GPUREDUCE_PLAN)
        return gr_refuse("%s is a plan, which cannot be read", name) ||
               gr_hint("Use it as --index @%s.", name);
    if (arguments->flags & GPUREDUCE_RESET)
        return get_and_reset(arguments, remote, &named, output, values);
    return read_values(remote, &named, values) && write_out(remote, output, values);
}

bool gr_run_get(const gr_arguments *arguments, gr_remote *remote)
{
    gr_output output = {0};
    gpureduce_array values = {0};
    bool done = check_get(arguments) && get(arguments, remote, &output, &values);
    gr_local_array_free(&values);
    gr_outputs_close(&output, 1);
    return done;
}
