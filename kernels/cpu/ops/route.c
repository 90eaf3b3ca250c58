/* The route operation sorts ids by their groups, and pads each group to a multiple of `pad_to`.
 *
 * The radix sort is stable, so an id's place in the order is its place among the sorted ids, plus
 * the padding of the groups before its own. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/group/groups.h"
#include "kernels/cpu/group/radix_sort.h"
#include "kernels/cpu/ops/ops.h"

enum { PADDING = -1 }; /* Every byte of it is the same. */

static const gpureduce_array *output(const gr_cpu_run *run, gpureduce_route_output which)
{
    return &run->job->outputs[which].array;
}

/* For each group, and for the end, how much padding comes before it. */
static uint64_t *padding_before(const gr_cpu_run *run)
{
    return (uint64_t *)run->carries;
}

static void pad_groups(const gr_cpu_run *run, gr_cpu_part *part)
{
    const uint64_t *bounds = run->groups.bounds;
    uint64_t *padding = padding_before(run);
    gr_range range = gr_chunk(run->groups.count + 1, GR_PART_ELEMENTS, part->number);
    padding[0] = 0;
    for (uint64_t g = range.begin; g < range.end; g++) {
        gr_store_integer(output(run, GPUREDUCE_ROUTE_OFFSETS), g,
                         (int64_t)(bounds[g] + padding[g]));
        if (g == run->groups.count)
            break;
        uint64_t count = bounds[g + 1] - bounds[g];
        gr_store_integer(output(run, GPUREDUCE_ROUTE_COUNTS), g, (int64_t)count);
        padding[g + 1] = padding[g] + gr_round_up(count, gr_job_pad_to(run->job)) - count;
    }
}

static void clear_output(const gr_cpu_run *run, gr_cpu_part *part)
{
    gpureduce_route_output which = (gpureduce_route_output)part->phase->argument;
    const gpureduce_array *array = output(run, which);
    gr_set_bytes(array, gr_chunk(array->rows, GR_PART_ELEMENTS, part->number),
                 which == GPUREDUCE_ROUTE_ORDER ? PADDING : 0);
}

static void place_ids(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(run->source.entries, GR_PART_ELEMENTS, part->number);
    for (uint64_t place = range.begin; place < range.end; place++) {
        uint64_t group = gr_key_at(run, place);
        uint64_t position = run->source.order[place] & run->source.entry_mask;
        uint64_t padded = place + padding_before(run)[group];
        bool kept = group < run->groups.count;
        if (kept)
            gr_store_integer(output(run, GPUREDUCE_ROUTE_ORDER), padded, (int64_t)position);
        gr_store_integer(output(run, GPUREDUCE_ROUTE_INVERSE), position,
                         kept ? (int64_t)padded : PADDING);
    }
}

static void compile_clearing(gr_cpu_run *run, gpureduce_route_output which, unsigned flags)
{
    uint64_t parts = gr_ceil_div(output(run, which)->rows, GR_PART_ELEMENTS);
    gr_add_phase(run, (gr_phase){clear_output, parts, flags, which});
}

void gr_compile_route(gr_cpu_run *run)
{
    uint64_t entries = gr_job_entries(run->job);
    run->source.entries = entries;
    gr_compile_groups(run);
    uint64_t starts = run->groups.count + 1;
    run->carries = gr_reserve_scratch(run, starts, sizeof(uint64_t));
    gr_add_phase(
        run, (gr_phase){pad_groups, gr_ceil_div(starts, GR_PART_ELEMENTS), GR_PHASE_IN_ORDER, 0});
    compile_clearing(run, GPUREDUCE_ROUTE_ORDER, 0);
    gr_add_phase(run,
                 (gr_phase){.work = place_ids, .parts = gr_ceil_div(entries, GR_PART_ELEMENTS)});
    for (gpureduce_route_output which = 0; which <= GPUREDUCE_ROUTE_INVERSE; which++)
        compile_clearing(run, which, GR_PHASE_ON_FAULT);
}
