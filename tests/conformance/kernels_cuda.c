/* The GPU's kernels, on managed memory. The public library would refuse a keyed table. */
#include "kernels/cuda/compile.h"
#include "tests/conformance/elements.h"
#include "tests/conformance/kernels.h"
#include "tests/support/daemon.h"

#include <cuda_runtime_api.h>

#include <err.h>
#include <stdlib.h>
#include <string.h>

static void must(cudaError_t error)
{
    if (error != cudaSuccess)
        errx(1, "CUDA failed: %s", cudaGetErrorString(error));
}

void *gr_kernels_allocate(size_t bytes)
{
    void *memory = NULL;
    gr_test_require_gpu();
    must(cudaMallocManaged(&memory, bytes ? bytes : 1, cudaMemAttachGlobal));
    memset(memory, 0, bytes);
    return memory;
}

void gr_kernels_free(void *memory)
{
    must(cudaFree(memory));
}

static void compile(const gpureduce_job *fields, gr_cuda_setting setting, gr_cuda_program *program)
{
    gr_job job;
    gr_error error;
    gr_job_init(&job, fields);
    if (gr_cuda_compile(&job, &setting, program, &error) != GPUREDUCE_OK)
        errx(1, "%s", error.message);
}

gpureduce_fault gr_kernels_run(const gpureduce_job *job)
{
    gr_cuda_program *program = gr_must_allocate(1, sizeof *program);
    gpureduce_fault *shared = gr_kernels_allocate(sizeof *shared);
    gr_cuda_setting setting = {.fault = shared, .card = gr_cuda_current_card()};
    compile(job, setting, program);
    setting.scratch = gr_kernels_allocate(program->scratch_bytes);
    compile(job, setting, program);
    for (size_t i = 0; i < program->count; i++)
        must(gr_cuda_start(&program->launches[i], NULL));
    must(cudaDeviceSynchronize());
    gpureduce_fault fault = *shared;
    gr_kernels_free(setting.scratch);
    gr_kernels_free(shared);
    free(program);
    return fault;
}
