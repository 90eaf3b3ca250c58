/* The one routine that folds groups of rows, whatever their sizes.
 *
 * Lay the entries in a line, with a mark after each group, and cut the line into equal spans. A
 * part takes one span of one tile of columns, so neither a huge group nor a run of empty ones makes
 * it longer than another.
 */
#ifndef GR_KERNELS_CPU_OPS_FOLD_H
#define GR_KERNELS_CPU_OPS_FOLD_H

#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/group/groups.h"

/* The groups from `groups.begin` up to `groups.end` end in the span. The one at `groups.end`, if it
 * exists, goes on into the next. */
typedef struct gr_span {
    gr_range groups;
    gr_range places;
    gr_tile tile;
} gr_span;

/* How many parts cover the run's groups, and what each takes. */
uint64_t gr_span_parts(const gr_cpu_run *run);
gr_span gr_span_of(const gr_cpu_run *run, uint64_t part);

static inline gr_range gr_span_places(const gr_cpu_run *run, const gr_span *span, uint64_t group)
{
    return (gr_range){gr_max(span->places.begin, gr_group_start(&run->groups, group)),
                      gr_min(span->places.end, gr_group_start(&run->groups, group + 1))};
}

/* Folds the source's groups into the sink. */
void gr_compile_fold(gr_cpu_run *run);

/* Points the sink at the job's outputs, lets `plan` fill it, and then accumulates if asked to. */
void gr_compile_into_outputs(gr_cpu_run *run, void (*compile)(gr_cpu_run *run));

/* Sums by key without sorting, if the job suits that. */
bool gr_try_private_sums(gr_cpu_run *run);

#endif
