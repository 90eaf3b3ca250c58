/* Divides grouped entries into equal amounts of work, by the merge path method.
 *
 * The merge path lists the entries in group order, with one extra item for the end of each group.
 * It is cut into spans of equal length, and a part takes one span of one tile of columns. Neither a
 * huge group nor a long run of empty groups can then make one part longer than the others. */
#ifndef GR_KERNELS_CPU_OPS_SPANS_H
#define GR_KERNELS_CPU_OPS_SPANS_H

#include "kernels/cpu/core/tiles.h"
#include "kernels/cpu/group/groups.h"

typedef struct gr_span {
    /* The groups that end in this span. Group `groups.end`, if there is one, ends in a later span,
     * but may have entries in this one. */
    gr_range groups;
    gr_range places;
    gr_tile tile;
} gr_span;

/* The number of spans in the merge path. */
uint64_t gr_span_count(const gr_cpu_run *run);

/* The number of parts that cover every span of every tile. */
uint64_t gr_span_parts(const gr_cpu_run *run);

/* The span and tile that a part takes. */
gr_span gr_span_of(const gr_cpu_run *run, uint64_t part);

/* The places of a group that lie within the span. */
static inline gr_range gr_span_places(const gr_cpu_run *run, const gr_span *span, uint64_t group)
{
    return (gr_range){gr_max(span->places.begin, gr_group_start(&run->groups, group)),
                      gr_min(span->places.end, gr_group_start(&run->groups, group + 1))};
}

#endif
