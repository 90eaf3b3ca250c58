/* The unsort operation gives back the index that make_plan sorted. */
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/core/tiles.h"
#include "kernels/cpu/group/radix_sort.h"
#include "kernels/cpu/ops/ops.h"

static void store_groups(const gr_cpu_run *run, gr_cpu_part *part)
{
    int64_t *index = run->job->out.data;
    gr_range range = gr_chunk(run->source.entries, GR_PART_ELEMENTS, part->number);
    for (uint64_t place = range.begin; place < range.end; place++) {
        uint64_t group = gr_key_at(run, place);
        index[run->source.order[place] & run->source.entry_mask] =
            group < run->job->index.cols ? (int64_t)group : -1;
    }
}

void gr_compile_unsort(gr_cpu_run *run)
{
    const gpureduce_array *plan = &run->job->index;
    run->source.entries = plan->rows;
    gr_use_sort_order(run, (const uint64_t *)plan->data + plan->cols + 1);
    gr_add_phase(
        run, (gr_phase){.work = store_groups, .parts = gr_ceil_div(plan->rows, GR_PART_ELEMENTS)});
}
