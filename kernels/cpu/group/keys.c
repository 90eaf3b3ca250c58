/* A client can write to its arrays at any time, so keys are copied first and the copy is checked.
 */
#include "kernels/cpu/group/keys.h"

#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/bins.h"
#include "kernels/cpu/group/search.h"

/* Whether the job's plan skips this entry. The words of the skipped entries are at the end of a
 * plan, in order, so they can be searched. */
static bool is_dropped_by_plan(const gr_cpu_run *run, uint64_t entry)
{
    if (run->job->index.dtype != GPUREDUCE_PLAN)
        return false;
    uint64_t word = gr_key_count(run) << run->sort.entry_bits | entry;
    gr_range dropped = {run->groups.bounds[run->groups.count], run->source.entries};
    uint64_t place = gr_lower_bound(run->source.order, dropped, word);
    return place < dropped.end && run->source.order[place] == word;
}

bool gr_load_checked(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, gr_range block,
                     const gpureduce_array *vector, uint64_t bound, gpureduce_fault_code code)
{
    size_t count = block.end - block.begin;
    gr_load_integers(run, keys, vector, block.begin, count);
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)keys[i] < bound)
            continue;
        if (!(run->job->flags & GPUREDUCE_SKIP_INVALID) &&
            !is_dropped_by_plan(run, block.begin + i)) {
            gr_report_fault(part, code, block.begin + i, keys[i], bound);
            return false;
        }
        keys[i] = (int64_t)bound;
    }
    return true;
}

/* Each element of the index names a row, and its key is the element of that row in its column. */
static bool load_elements(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, gr_range block,
                          gpureduce_fault_code code)
{
    int64_t cols = (int64_t)run->job->index.cols;
    int64_t rows = (int64_t)gr_key_count(run) / cols;
    if (!gr_load_checked(run, part, keys, block, &run->job->index, (uint64_t)rows, code))
        return false;
    int64_t column = (int64_t)block.begin % cols;
    for (size_t i = 0; i < block.end - block.begin; i++) {
        keys[i] = keys[i] * cols + (keys[i] < rows ? column : 0);
        column = column + 1 < cols ? column + 1 : 0;
    }
    return true;
}

bool gr_load_keys(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, uint64_t first,
                  size_t count)
{
    const gpureduce_job *job = run->job;
    gr_range block = {first, first + count};
    uint64_t bound = gr_key_count(run);
    if (gr_job_takes(job, GR_RANGE)) {
        gr_load_bins(run, keys, first, count);
        return true;
    }
    if (gr_job_is(job, GR_BINS_ROWS)) {
        gr_load_grid_bins(run, keys, first, count);
        return true;
    }
    if (gr_job_is(job, GR_COUNTS_SAMPLES))
        return gr_load_checked(run, part, keys, block, &job->x, bound, GPUREDUCE_FAULT_BIN);
    gpureduce_fault_code code =
        gr_job_is(job, GR_INDEX_PICKS_ROWS) ? GPUREDUCE_FAULT_LOOKUP : GPUREDUCE_FAULT_INDEX;
    if (job->flags & GPUREDUCE_ELEMENTWISE)
        return load_elements(run, part, keys, block, code);
    return gr_load_checked(run, part, keys, block, &job->index, bound, code);
}

static void check_gather(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    gr_range range = gr_chunk(job->gather.rows, GR_PART_ELEMENTS, part->number);
    int64_t rows[GR_BLOCK];
    for (uint64_t at = range.begin; at < range.end; at += GR_BLOCK)
        if (!gr_load_checked(run, part, rows, (gr_range){at, at + gr_block_length(range, at)},
                             &job->gather, job->x.rows, GPUREDUCE_FAULT_GATHER))
            return;
}

void gr_compile_gather_check(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    if (job->gather.dtype && !(job->flags & GPUREDUCE_SKIP_INVALID))
        gr_add_phase(run, (gr_phase){.work = check_gather,
                                     .parts = gr_ceil_div(job->gather.rows, GR_PART_ELEMENTS)});
}
