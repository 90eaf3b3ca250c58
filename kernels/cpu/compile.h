/* Compiles a job for the CPU: turns it into the phases of a run, which core/run.h executes. */
#ifndef GR_KERNELS_CPU_COMPILE_H
#define GR_KERNELS_CPU_COMPILE_H

#include "kernels/cpu/core/run.h"

/* Roughly how many elements the job touches. */
double gr_cpu_cost(const gpureduce_job *job);

/* Cuts up a job that passed gr_job_check() and gr_job_place(), and that outlives the run. Returns
 * the scratch bytes that it needs; the run may start only if `capacity` covers them. */
uint64_t gr_cpu_compile(gr_cpu_run *run, const gr_simd *simd, const gpureduce_job *job,
                        void *scratch, uint64_t capacity);

#endif
