/* The make_plan operation sorts an index once, for later jobs to reuse.
 *
 * On the CPU, a plan holds the bounds of its groups, followed by the radix sort's words. */
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/core/tiles.h"
#include "kernels/cpu/group/radix_sort.h"
#include "kernels/cpu/ops/ops.h"

#include <string.h>

/* The plan is written only in the last two phases, which cannot fail and are never stopped halfway.
 * A job that fails or is abandoned before them leaves the old plan intact. */
static void keep_words(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(run->source.entries, GR_PART_ELEMENTS, part->number);
    memcpy(run->groups.bounds + run->groups.count + 1 + range.begin,
           run->sort.words[0] + range.begin, (range.end - range.begin) * sizeof(uint64_t));
}

void gr_compile_make_plan(gr_cpu_run *run)
{
    uint64_t entries = run->job->index.rows;
    run->source.entries = entries;
    run->groups = (gr_groups){.count = run->job->out.cols, .bounds = run->job->out.data};
    gr_compile_sort(run, gr_reserve_scratch(run, entries, sizeof(uint64_t)), GR_PHASE_COMMITS);
    gr_add_phase(
        run, (gr_phase){keep_words, gr_ceil_div(entries, GR_PART_ELEMENTS), GR_PHASE_COMMITS, 0});
}
