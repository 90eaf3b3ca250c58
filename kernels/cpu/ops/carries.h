/* A group that crosses spans leaves a partial result, called a carry, in each of them. A later
 * phase combines those carries pairwise. */
#ifndef GR_KERNELS_CPU_OPS_CARRIES_H
#define GR_KERNELS_CPU_OPS_CARRIES_H

#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/ops/spans.h"

/* A part leaves up to two carries. GR_HEAD is for a group that began in an earlier span and ends in
 * this one, and GR_TAIL is for a group that continues into the next span. */
typedef enum gr_carry_side { GR_HEAD, GR_TAIL, GR_SIDES } gr_carry_side;

static inline bool gr_has_head(const gr_cpu_run *run, const gr_span *span)
{
    return span->groups.begin < span->groups.end &&
           gr_group_start(&run->groups, span->groups.begin) < span->places.begin;
}

/* Returns one of a part's carries, as an empty partial result. */
gr_partial *gr_start_carry(const gr_cpu_run *run, uint64_t part, gr_carry_side side);

/* Adds the phase that joins each group's carries, and passes the result to `run->store_joined`. */
void gr_compile_carries(gr_cpu_run *run);

#endif
