/* libgpureduce_cuda: the daemon's kernels, for a process that has a CUDA context of its own.
 *
 * A job's arrays are device pointers in `data`, on the current device. Nothing here allocates or
 * synchronises, so a call can be captured in a CUDA graph. Every function is thread-safe.
 */
#ifndef GPUREDUCE_CUDA_H
#define GPUREDUCE_CUDA_H

#include <gpureduce/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st; /* what cudaStream_t and CUstream point at */

/* The scratch memory that the job needs, often none. It depends on types, shapes and flags, never
 * on addresses or data, so the job's pointers may still be NULL. */
GPUREDUCE_API gpureduce_status gpureduce_cuda_scratch_size(const gpureduce_job *job,
                                                           uint64_t *bytes);

/* The memory that a GPUREDUCE_PLAN array of this shape takes. */
GPUREDUCE_API uint64_t gpureduce_cuda_plan_size(uint64_t entries, uint64_t groups);

/* Queues the job on `stream`.
 *
 * `scratch` is aligned to 16 bytes, may hold anything, and is the job's until it ends. `fault` is
 * device memory that the caller zeroed once. Bad data is recorded there when the job runs, and the
 * first record stays until the caller zeroes it again; later jobs run as usual. */
GPUREDUCE_API gpureduce_status gpureduce_cuda_run(const gpureduce_job *job, void *scratch,
                                                  uint64_t scratch_bytes, gpureduce_fault *fault,
                                                  struct CUstream_st *stream);

/* Takes a host copy of a fault. If it records one, returns GPUREDUCE_BAD_DATA and describes it in
 * gpureduce_cuda_last_error(). */
GPUREDUCE_API gpureduce_status gpureduce_cuda_check(const gpureduce_fault *fault);

/* Why this thread's last failing call failed. Valid until its next one. */
GPUREDUCE_API const char *gpureduce_cuda_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
