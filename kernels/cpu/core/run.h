/* A job on the CPU, as phases that follow each other, each made of parts of bounded size.
 *
 * How a job is cut depends on its shape alone, so the result is the same whichever threads run the
 * parts. Nothing here allocates, locks or starts a thread: the caller lends scratch memory, and
 * keeps calls on one run apart, except those of gr_cpu_run_part().
 */
#ifndef GR_KERNELS_CPU_CORE_RUN_H
#define GR_KERNELS_CPU_CORE_RUN_H

#include "kernels/cpu/core/state.h"

/* The stack that a thread needs for gr_cpu_run_part(), with room for sanitizers. */
enum { GR_CPU_STACK = 2 << 20 };

typedef struct gr_cpu_part {
    const gr_phase *phase;
    uint64_t number;
    gpureduce_fault fault;
} gr_cpu_part;

/* The fastest inner loops that this CPU can run. */
const gr_simd *gr_cpu_simd(void);

/* Roughly how many elements the job touches. */
double gr_cpu_cost(const gpureduce_job *job);

/* Cuts up a job that passed gr_job_check() and gr_job_place(), and that outlives the run. Returns
 * the scratch bytes that it needs; the run may start only if `capacity` covers them. */
uint64_t gr_cpu_compile(gr_cpu_run *run, const gr_simd *simd, const gpureduce_job *job,
                        void *scratch, uint64_t capacity);

/* Whether a part could start now. If so, it is claimed, worked on and settled. */
bool gr_cpu_ready(const gr_cpu_run *run);
bool gr_cpu_begin_part(gr_cpu_run *run, gr_cpu_part *part);
void gr_cpu_run_part(const gr_cpu_run *run, gr_cpu_part *part);
void gr_cpu_end_part(gr_cpu_run *run, const gr_cpu_part *part);

/* Once it is done, `run->fault` says how it went. */
static inline bool gr_cpu_done(const gr_cpu_run *run)
{
    return run->phase == run->phase_count;
}

/* Runs every part on this thread. */
void gr_cpu_run_all(gr_cpu_run *run);

#endif
