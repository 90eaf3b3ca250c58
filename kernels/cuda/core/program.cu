// Puts a compiled launch on a stream of the current device.
#include "kernels/cuda/core/program.h"

#include "kernels/cuda/core/tuning.cuh"

cudaError_t gr_cuda_allow_shared(const gr_cuda_launch *launch)
{
    if (launch->shared_bytes + GR_CUDA_STATIC_SHARED <= GR_CUDA_DEFAULT_SHARED ||
        !gr::has_large_shared(*gr_cuda_current_card()))
        return cudaSuccess;
    return cudaFuncSetAttribute(launch->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                GR_CUDA_MAX_SHARED);
}

cudaError_t gr_cuda_start(const gr_cuda_launch *launch, cudaStream_t stream)
{
    if (cudaError_t result = gr_cuda_allow_shared(launch); result != cudaSuccess)
        return result;
    cudaLaunchAttribute pdl{};
    pdl.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    pdl.val.programmaticStreamSerializationAllowed = 1;
    unsigned attribute_count = gr_cuda_current_card()->has_pdl ? 1 : 0;
    cudaLaunchConfig_t config{launch->blocks, launch->threads, launch->shared_bytes, stream,
                              &pdl,           attribute_count};
    gr_cuda_parameters parameters;
    return cudaLaunchKernelExC(&config, launch->kernel, gr_cuda_parameters_of(launch, &parameters));
}
