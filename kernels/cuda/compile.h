/* Compiling a job to a list of kernel launches, which touches no GPU. */
#ifndef GR_KERNELS_CUDA_COMPILE_H
#define GR_KERNELS_CUDA_COMPILE_H

#include "kernels/cuda/core/program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fills `program` with the job's launches, or fails if the job is too large for one GPU. `job` must
 * have passed gr_job_check(), and also gr_job_place() if the program is to run. */
gpureduce_status gr_cuda_compile(const gr_job *job, const gr_cuda_setting *setting,
                                 gr_cuda_program *program, gr_error *error);

#ifdef __cplusplus
}
#endif

#endif
