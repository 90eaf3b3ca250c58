/* Executes a job on the CPU as a sequence of phases, each made of parts of bounded size.
 *
 * How a job is divided depends only on its shape, so the result is the same whichever threads run
 * the parts. Nothing here allocates, locks or starts a thread. The caller provides the scratch
 * memory, and must serialise all calls on one run except those of gr_cpu_run_part(). */
#ifndef GR_KERNELS_CPU_CORE_RUN_H
#define GR_KERNELS_CPU_CORE_RUN_H

#include "kernels/cpu/core/state.h"

/* The stack size that a thread needs to call gr_cpu_run_part(), with a margin for sanitizers. */
enum { GR_CPU_STACK = 2 << 20 };

typedef struct gr_cpu_part {
    const gr_phase *phase;
    uint64_t number;
    gpureduce_fault fault;
} gr_cpu_part;

/* Starts a run with no phases. `scratch` has `capacity` bytes, and may be NULL. */
void gr_start_run(gr_cpu_run *run, const gr_simd *simd, const gpureduce_job *job, void *scratch,
                  uint64_t capacity);

/* Appends a phase to the run. A phase with no parts is left out. */
void gr_add_phase(gr_cpu_run *run, gr_phase phase);

/* Reserves scratch memory for `count` elements of `size` bytes, aligned to a cache line and not
 * initialised. Returns NULL once the run needs more than its capacity, but goes on counting, so
 * that a job can be compiled without memory to learn how much it needs. */
void *gr_reserve_scratch(gr_cpu_run *run, uint64_t count, uint64_t size);

/* Moves to the first phase, once all the phases have been added. */
void gr_rewind(gr_cpu_run *run);

/* Records that a part found bad data: `value`, at `position`, broke the limit `bound`. */
static inline void gr_report_fault(gr_cpu_part *part, gpureduce_fault_code code, uint64_t position,
                                   int64_t value, uint64_t bound)
{
    part->fault = (gpureduce_fault){
        .code = code, .position = position, .value = value, .bound = (int64_t)bound};
}

/* Whether a part can start now. */
bool gr_cpu_ready(const gr_cpu_run *run);
/* Takes the next part, or returns false if none can start now. The caller passes the part to
 * gr_cpu_run_part(), on any thread, and then to gr_cpu_end_part(). */
bool gr_cpu_begin_part(gr_cpu_run *run, gr_cpu_part *part);
void gr_cpu_run_part(const gr_cpu_run *run, gr_cpu_part *part);
void gr_cpu_end_part(gr_cpu_run *run, const gr_cpu_part *part);

/* Whether the run has ended. If so, `run->fault` describes the first bad data, if there was any. */
static inline bool gr_cpu_done(const gr_cpu_run *run)
{
    return run->phase == run->phase_count;
}

/* Runs all the remaining parts on the calling thread. */
void gr_cpu_run_all(gr_cpu_run *run);

#endif
