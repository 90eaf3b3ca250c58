/* Offsets and lengths are copied into scratch memory and checked there, so a client cannot change
 * them after the check. An index is sorted, and a plan holds the result of an earlier sort. */
#include "kernels/cpu/group/groups.h"

#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/group/keys.h"
#include "kernels/cpu/group/radix_sort.h"

/* An accumulating job visits every row of `out` only while that is within this factor of its
 * entries, which bounds its time and its scratch memory. */
enum { MAX_KEYS_PER_ENTRY = 4 };

static void copy_offsets(const gr_cpu_run *run, gr_cpu_part *part)
{
    uint64_t *bounds = run->groups.bounds;
    uint64_t entries = gr_job_entries(run->job);
    gr_range range = gr_chunk(run->groups.count + 1, GR_PART_ELEMENTS, part->number);
    gr_load_integers(run, (int64_t *)bounds + range.begin, &run->job->offsets, range.begin,
                     range.end - range.begin);
    for (uint64_t i = range.begin; i < range.end && !part->fault.code; i++) {
        int64_t value = (int64_t)bounds[i];
        if (i == 0 && value != 0)
            gr_report_fault(part, GPUREDUCE_FAULT_OFFSET_START, i, value, 0);
        else if (i > 0 && value < (int64_t)bounds[i - 1])
            gr_report_fault(part, GPUREDUCE_FAULT_OFFSET_ORDER, i, value, bounds[i - 1]);
        else if (bounds[i] > entries || (i == run->groups.count && bounds[i] != entries))
            gr_report_fault(part, GPUREDUCE_FAULT_OFFSET_END, i, value, entries);
    }
}

static void add_up_lengths(const gr_cpu_run *run, gr_cpu_part *part)
{
    uint64_t *bounds = run->groups.bounds;
    uint64_t entries = gr_job_entries(run->job);
    gr_range range = gr_chunk(run->groups.count, GR_PART_ELEMENTS, part->number);
    bounds[0] = 0;
    if (range.begin < range.end)
        gr_load_integers(run, (int64_t *)bounds + range.begin + 1, &run->job->lengths, range.begin,
                         range.end - range.begin);
    for (uint64_t i = range.begin; i < range.end && !part->fault.code; i++) {
        int64_t length = (int64_t)bounds[i + 1];
        if (length < 0)
            gr_report_fault(part, GPUREDUCE_FAULT_LENGTH_NEGATIVE, i, length, 0);
        else if ((uint64_t)length > entries - bounds[i])
            gr_report_fault(part, GPUREDUCE_FAULT_LENGTH_LONG, i, length, entries);
        bounds[i + 1] += bounds[i];
    }
    if (!part->fault.code && range.end == run->groups.count && bounds[range.end] < entries)
        gr_report_fault(part, GPUREDUCE_FAULT_LENGTH_SHORT, range.end, (int64_t)bounds[range.end],
                        entries);
}

void gr_group_along_axis(gr_cpu_run *run)
{
    const gpureduce_array *x = &run->job->x;
    bool columns = run->job->per == GPUREDUCE_PER_COLUMN;
    run->source.x = gr_matrix_of(x, columns ? x->cols : 1);
    run->source.entries = columns ? x->rows : gr_array_elements(x);
    run->groups = run->job->per == GPUREDUCE_PER_ROW
                      ? (gr_groups){.count = x->rows, .length = x->cols}
                      : (gr_groups){.count = 1, .length = run->source.entries};
}

bool gr_suits_sparse_groups(const gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    return (job->flags & GPUREDUCE_ACCUMULATE) && !job->offsets.dtype && !job->lengths.dtype &&
           gr_job_keys(job) / MAX_KEYS_PER_ENTRY > run->source.entries;
}

void gr_compile_groups(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    gr_groups *groups = &run->groups;
    bool planned = job->index.dtype == GPUREDUCE_PLAN;
    groups->sparse |= gr_suits_sparse_groups(run);
    groups->count = groups->sparse ? run->source.entries : gr_job_keys(job);
    if (planned)
        gr_use_sort_order(run, (const uint64_t *)job->index.data + gr_job_groups(job) + 1);
    if (planned && !groups->sparse) {
        groups->bounds = job->index.data;
        return;
    }
    groups->bounds = gr_reserve_scratch(run, groups->count + 1, sizeof *groups->bounds);
    uint64_t parts = gr_ceil_div(groups->count + 1, GR_PART_ELEMENTS);
    if (job->offsets.dtype)
        gr_add_phase(run, (gr_phase){copy_offsets, parts, GR_PHASE_IN_ORDER, 0});
    else if (job->lengths.dtype)
        gr_add_phase(run, (gr_phase){add_up_lengths, parts, GR_PHASE_IN_ORDER, 0});
    else if (planned)
        gr_compile_bounds(run, 0);
    else
        gr_compile_sort(run, gr_reserve_scratch(run, run->source.entries, sizeof(uint64_t)), 0);
}
