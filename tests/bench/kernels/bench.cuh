/* What the files of libgpureduce_bench share. harness/device.py mirrors every exported function.
 *
 * Each returns a cudaError_t and works on one stream, which the peers and our kernels use too.
 */
#ifndef GR_BENCH_KERNELS_BENCH_CUH
#define GR_BENCH_KERNELS_BENCH_CUH

#include <cuda_runtime.h>
#include <gpureduce/types.h>

#define BENCH_API extern "C" GPUREDUCE_API cudaError_t

#define BENCH_TRY(call)                                                                            \
    do {                                                                                           \
        cudaError_t error_ = (call);                                                               \
        if (error_ != cudaSuccess)                                                                 \
            return error_;                                                                         \
    } while (0)

extern cudaStream_t gr_bench_stream;

#endif
