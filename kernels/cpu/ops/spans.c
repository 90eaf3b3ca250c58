/* Finds a span by a binary search for each of its two ends. */
#include "kernels/cpu/ops/spans.h"

uint64_t gr_span_count(const gr_cpu_run *run)
{
    return gr_ceil_div(run->source.entries + run->groups.count, gr_part_rows(run->source.x.cols));
}

uint64_t gr_span_parts(const gr_cpu_run *run)
{
    return run->groups.count
               ? gr_saturating_mul(gr_span_count(run), gr_tile_count(run->source.x.cols))
               : 0;
}

/* The number of groups that end before `point` on the merge path. */
static uint64_t group_ends_before(const gr_groups *groups, uint64_t point)
{
    uint64_t low = 0;
    uint64_t high = groups->count;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (gr_group_start(groups, middle) + middle <= point)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

gr_span gr_span_of(const gr_cpu_run *run, uint64_t part)
{
    const gr_groups *groups = &run->groups;
    uint64_t cols = run->source.x.cols;
    uint64_t tiles = gr_max(1, gr_tile_count(cols));
    uint64_t length = gr_group_start(groups, groups->count) + groups->count;
    gr_range line = gr_chunk(length, gr_part_rows(cols), part / tiles);
    gr_range marks = {group_ends_before(groups, line.begin), group_ends_before(groups, line.end)};
    return (gr_span){
        marks, {line.begin - marks.begin, line.end - marks.end}, gr_tile_of(cols, part % tiles)};
}
