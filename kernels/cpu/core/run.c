/* Builds a run's list of phases, and tracks which of their parts may start. */
#include "kernels/cpu/core/run.h"

#include "kernels/cpu/core/range.h"

#include <assert.h>
#include <string.h>

void gr_start_run(gr_cpu_run *run, const gr_simd *simd, const gpureduce_job *job, void *scratch,
                  uint64_t capacity)
{
    memset(run, 0, offsetof(gr_cpu_run, phases));
    run->job = job;
    run->simd = simd;
    run->scratch = scratch;
    run->capacity = capacity;
}

void gr_add_phase(gr_cpu_run *run, gr_phase phase)
{
    assert(run->phase_count < GR_MAX_PHASES);
    if (phase.parts)
        run->phases[run->phase_count++] = phase;
}

void *gr_reserve_scratch(gr_cpu_run *run, uint64_t count, uint64_t size)
{
    const uint64_t max_bytes = UINT64_C(1) << 62;
    uint64_t at = run->needed;
    uint64_t bytes = gr_min(gr_saturating_mul(count, size), max_bytes);
    run->needed = gr_min(at + gr_ceil_div(bytes, GR_CACHE_LINE) * GR_CACHE_LINE, max_bytes);
    return run->scratch && run->needed <= run->capacity ? run->scratch + at : NULL;
}

/* Moves to the first phase from `phase` on that applies: an ordinary one, or after a fault, one
 * that is marked GR_PHASE_ON_FAULT. */
static void enter_phase(gr_cpu_run *run, unsigned phase)
{
    bool faulted = run->fault.code != GPUREDUCE_FAULT_NONE;
    while (phase < run->phase_count && !(run->phases[phase].flags & GR_PHASE_ON_FAULT) == faulted)
        phase++;
    run->phase = phase;
    run->parts_begun = run->parts_ended = 0;
}

void gr_rewind(gr_cpu_run *run)
{
    enter_phase(run, 0);
}

/* After a fault, the rest of the phase is skipped. Parts begin in order, so one that has not begun
 * cannot hold a fault at an earlier position. */
static bool phase_has_more(const gr_cpu_run *run)
{
    const gr_phase *phase = &run->phases[run->phase];
    return run->parts_begun < phase->parts &&
           (!run->fault.code || (phase->flags & GR_PHASE_ON_FAULT));
}

bool gr_cpu_ready(const gr_cpu_run *run)
{
    return !gr_cpu_done(run) && phase_has_more(run) &&
           (run->parts_ended == run->parts_begun ||
            !(run->phases[run->phase].flags & GR_PHASE_IN_ORDER));
}

bool gr_cpu_begin_part(gr_cpu_run *run, gr_cpu_part *part)
{
    if (!gr_cpu_ready(run))
        return false;
    const gr_phase *phase = &run->phases[run->phase];
    run->committed |= (phase->flags & GR_PHASE_COMMITS) != 0;
    *part = (gr_cpu_part){.phase = phase, .number = run->parts_begun++};
    return true;
}

void gr_cpu_run_part(const gr_cpu_run *run, gr_cpu_part *part)
{
    part->phase->work(run, part);
}

void gr_cpu_end_part(gr_cpu_run *run, const gr_cpu_part *part)
{
    if (part->fault.code && (!run->fault.code || part->fault.position < run->fault.position))
        run->fault = part->fault;
    if (++run->parts_ended == run->parts_begun && !phase_has_more(run))
        enter_phase(run, run->phase + 1);
}

void gr_cpu_run_all(gr_cpu_run *run)
{
    for (gr_cpu_part part; gr_cpu_begin_part(run, &part); gr_cpu_end_part(run, &part))
        gr_cpu_run_part(run, &part);
}
