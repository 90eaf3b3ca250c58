/* Compares the architectures of the build with a card and its driver. See kernel_code.h. */
#include "server/backend/cuda/kernel_code.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool gr_kernel_code_needs_compiling(const char *architectures, int major, int minor)
{
    static const char ptx_only[] = "-virtual";
    for (const char *entry = architectures; *entry; entry += strspn(entry, " ")) {
        char *suffix = NULL;
        long number = strtol(entry, &suffix, 10);
        /* A word such as "native" or "all" asks for machine code, presumably for this card. */
        if (suffix == entry)
            return false;
        suffix += strcspn(suffix, "- "); /* past the letter of a name such as 90a */
        if (number / 10 == major && number % 10 <= minor &&
            strncmp(suffix, ptx_only, sizeof ptx_only - 1) != 0)
            return false;
        entry = suffix + strcspn(suffix, " ");
    }
    return true;
}

void gr_kernel_code_announce_wait(const gr_backend_config *config,
                                  const struct cudaDeviceProp *card)
{
    if (!config->announce_wait ||
        !gr_kernel_code_needs_compiling(GR_CUDA_ARCHITECTURES, card->major, card->minor))
        return;
    char reason[512];
    snprintf(reason, sizeof reason,
             "this build has no machine code for the %.100s (sm_%d%d), so the driver compiles the "
             "kernels from PTX, which can take minutes unless its cache has them from an earlier "
             "start; a build on this host needs no such wait",
             card->name, card->major, card->minor);
    config->announce_wait(reason);
}

/* CUDA writes version 12.5 as 12050. */
#define MAJOR_AND_MINOR(version) (version) / 1000, (version) % 1000 / 10

gpureduce_status gr_kernel_code_explain(cudaError_t result, gr_error *error)
{
    int driver = 0;
    cudaDriverGetVersion(&driver);
    switch (result) {
    case cudaErrorInsufficientDriver:
        return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                       "the NVIDIA driver supports CUDA %d.%d, but this build needs CUDA %d; "
                       "update the driver, or build with an older toolkit",
                       MAJOR_AND_MINOR(driver), CUDART_VERSION / 1000);
    case cudaErrorUnsupportedPtxVersion:
        return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                       "the NVIDIA driver supports CUDA %d.%d, which is too old to compile this "
                       "build's PTX of CUDA %d.%d; update the driver, or build on this host to "
                       "get machine code for its GPU",
                       MAJOR_AND_MINOR(driver), MAJOR_AND_MINOR(CUDART_VERSION));
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
        return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                       "this build has no code that the GPU can run (%s); build on this host, as "
                       "this one is for %s",
                       cudaGetErrorString(result), GR_CUDA_ARCHITECTURES);
    default:
        return error->status;
    }
}
