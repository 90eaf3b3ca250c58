/* A client can write to its arrays at any time, so keys are copied first and the copy is checked.
 */
#include "kernels/cpu/group/keys.h"

#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/search.h"
#include "proto/job/histogram_edges.h"

#include <float.h>
#include <math.h>

/* A bin that is estimated by one multiplication may be wrong when the value is near a bin's edge.
 * This returns how near, as a fraction of a bin. */
static double edge_margin(const gr_bins *bins)
{
    double reach = fmax(fabs(bins->lo), fabs(bins->hi));
    if (bins->single && reach > FLT_MAX)
        return 1;
    double slack = bins->single ? reach * FLT_EPSILON + FLT_MIN : reach * 8 * DBL_EPSILON + DBL_MIN;
    return slack / bins->step;
}

/* Estimates each value's bin, and uses the exact search only near an edge or outside the range. */
static void load_bins(const gr_cpu_run *run, int64_t *keys, uint64_t first, size_t count)
{
    gr_matrix x = gr_matrix_of(&run->job->x, 1);
    gr_bins bins = gr_bins_of(run->job);
    double scale = 1 / bins.step;
    double margin = edge_margin(&bins);
    double samples[GR_BLOCK];
    gr_convert(run, samples, GPUREDUCE_F64, gr_cell(&x, first, 0), x.dtype, count);
    for (size_t i = 0; i < count; i++) {
        double guess = (samples[i] - bins.lo) * scale;
        bool inside = guess > 0 && guess < bins.count;
        int32_t bin = inside ? (int32_t)guess : 0;
        if (!inside || !(guess - bin > margin && guess - bin < 1 - margin))
            bin = gr_bins_find(&bins, samples[i]);
        keys[i] = bin < 0 ? bins.count : bin;
    }
}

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

/* Loads a block of `vector`, and checks that each element is below `bound`. One that is not is a
 * fault, unless its entry is skipped, in which case it is replaced with `bound`. */
static bool load_checked(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, gr_range block,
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

bool gr_load_keys(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, uint64_t first,
                  size_t count)
{
    const gpureduce_job *job = run->job;
    gr_range block = {first, first + count};
    uint64_t bound = gr_key_count(run);
    if (gr_job_takes(job, GR_RANGE)) {
        load_bins(run, keys, first, count);
        return true;
    }
    if (gr_job_is(job, GR_COUNTS_SAMPLES))
        return load_checked(run, part, keys, block, &job->x, bound, GPUREDUCE_FAULT_BIN);
    return load_checked(run, part, keys, block, &job->index, bound,
                        gr_job_is(job, GR_INDEX_PICKS_ROWS) ? GPUREDUCE_FAULT_LOOKUP
                                                            : GPUREDUCE_FAULT_INDEX);
}

static void check_gather(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    gr_range range = gr_chunk(job->gather.rows, GR_PART_ELEMENTS, part->number);
    int64_t rows[GR_BLOCK];
    for (uint64_t at = range.begin; at < range.end; at += GR_BLOCK)
        if (!load_checked(run, part, rows, (gr_range){at, at + gr_block_length(range, at)},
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
