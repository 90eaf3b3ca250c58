/* The offsets operation turns split sizes into arrays of scaled running totals.
 *
 * The parts run in order, and pass the running total on through scratch memory. If a split is bad,
 * a second phase sets every output to zero, so that no kernel that uses them reads out of bounds.
 */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/ops.h"

enum { SPLITS_PER_PART = GR_PART_ELEMENTS / GPUREDUCE_MAX_OUTPUTS };

static unsigned output_count(const gpureduce_job *job)
{
    unsigned count = 0;
    while (count < GPUREDUCE_MAX_OUTPUTS && job->outputs[count].array.dtype)
        count++;
    return count;
}

static uint64_t stride_of(const gpureduce_offsets_output *output)
{
    return gr_max(1, output->stride);
}

/* The largest total that still fits the output's type once it is multiplied by the stride. */
static uint64_t max_total_of(const gpureduce_offsets_output *output)
{
    unsigned value_bits = 8 * gr_dtype_size(output->array.dtype) - 1;
    return ((UINT64_C(1) << value_bits) - 1) / stride_of(output);
}

/* The number of the first output that `total` overflows. There must be one. */
static unsigned first_too_small(const gpureduce_job *job, uint64_t total)
{
    unsigned k = 0;
    while (total <= max_total_of(&job->outputs[k]))
        k++;
    return k;
}

/* Replaces each split with the running total that includes it. Returns false after a fault. */
static bool add_up(const gr_cpu_run *run, gr_cpu_part *part, int64_t *splits, uint64_t first,
                   size_t count)
{
    const gpureduce_job *job = run->job;
    uint64_t *total = (uint64_t *)run->carries;
    uint64_t max_total = INT64_MAX;
    for (unsigned k = 0, outputs = output_count(job); k < outputs; k++)
        max_total = gr_min(max_total, max_total_of(&job->outputs[k]));
    for (size_t i = 0; i < count && !part->fault.code; i++) {
        int64_t split = splits[i];
        uint64_t padded =
            job->pad_to > 1 ? gr_round_up((uint64_t)split, job->pad_to) : (uint64_t)split;
        if (__builtin_add_overflow(*total, padded, total))
            *total = UINT64_MAX;
        if (split < 0)
            gr_report_fault(part, GPUREDUCE_FAULT_SPLIT_NEGATIVE, first + i, split, 0);
        else if (job->align > 1 && (uint64_t)split % job->align)
            gr_report_fault(part, GPUREDUCE_FAULT_SPLIT_ALIGN, first + i, split, job->align);
        else if (*total > max_total)
            gr_report_fault(part, GPUREDUCE_FAULT_SPLIT_OVERFLOW, first + i, split,
                            first_too_small(job, *total));
        splits[i] = (int64_t)*total;
    }
    return !part->fault.code;
}

static void write_output(const gr_cpu_run *run, const gpureduce_offsets_output *output,
                         const int64_t *totals, uint64_t first, size_t count)
{
    gr_matrix out = gr_matrix_of(&output->array, 1);
    int64_t stride = (int64_t)stride_of(output);
    int64_t offsets[GR_BLOCK];
    for (size_t i = 0; i < count; i++)
        offsets[i] = totals[i] * stride;
    gr_write_rows(run, &out, first + output->leading_zero, count, (gr_tile){0, 1}, offsets,
                  GPUREDUCE_I64);
}

static void scale_splits(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    unsigned outputs = output_count(job);
    gr_range range = gr_chunk(job->x.rows, SPLITS_PER_PART, part->number);
    int64_t totals[GR_BLOCK];
    if (part->number == 0) {
        *(uint64_t *)run->carries = 0;
        for (unsigned k = 0; k < outputs; k++)
            gr_set_bytes(&job->outputs[k].array, (gr_range){0, job->outputs[k].leading_zero}, 0);
    }
    for (uint64_t at = range.begin; at < range.end; at += GR_BLOCK) {
        size_t count = gr_block_length(range, at);
        gr_load_integers(run, totals, &job->x, at, count);
        if (!add_up(run, part, totals, at, count))
            return;
        for (unsigned k = 0; k < outputs; k++)
            write_output(run, &job->outputs[k], totals, at, count);
    }
}

static void clear_outputs(const gr_cpu_run *run, gr_cpu_part *part)
{
    for (unsigned k = 0, outputs = output_count(run->job); k < outputs; k++) {
        const gpureduce_array *array = &run->job->outputs[k].array;
        gr_set_bytes(array, gr_chunk(array->rows, SPLITS_PER_PART, part->number), 0);
    }
}

void gr_compile_offsets(gr_cpu_run *run)
{
    uint64_t parts = gr_ceil_div(run->job->x.rows + 1, SPLITS_PER_PART);
    run->carries = gr_reserve_scratch(run, 1, sizeof(uint64_t));
    gr_add_phase(run, (gr_phase){scale_splits, parts, GR_PHASE_IN_ORDER, 0});
    gr_add_phase(run, (gr_phase){clear_outputs, parts, GR_PHASE_ON_FAULT, 0});
}
