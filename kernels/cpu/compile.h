/* Compiles a job for the CPU: turns it into the phases of a run, which core/run.h executes. */
#ifndef GR_KERNELS_CPU_COMPILE_H
#define GR_KERNELS_CPU_COMPILE_H

#include "kernels/cpu/core/run.h"

/* Compiles a job into `run`, and returns the bytes of scratch memory that it needs. The run may be
 * started only if `capacity` is at least that. The job must have passed gr_job_check() and
 * gr_job_place(), and must outlive the run. */
uint64_t gr_cpu_compile(gr_cpu_run *run, const gr_simd *simd, const gpureduce_job *job,
                        void *scratch, uint64_t capacity);

#endif
