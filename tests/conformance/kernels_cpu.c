/* The CPU's kernels, on the calling thread. */
#include "kernels/cpu/compile.h"
#include "tests/conformance/elements.h"
#include "tests/conformance/kernels.h"

#include <stdlib.h>

void *gr_kernels_allocate(size_t bytes)
{
    return gr_must_allocate(bytes, 1);
}

void gr_kernels_free(void *memory)
{
    free(memory);
}

gpureduce_fault gr_kernels_run(const gpureduce_job *job)
{
    gr_cpu_run run;
    uint64_t bytes = gr_cpu_compile(&run, gr_cpu_simd(), job, NULL, 0);
    void *scratch = gr_must_allocate(bytes, 1);
    gr_cpu_compile(&run, gr_cpu_simd(), job, scratch, bytes);
    gr_cpu_run_all(&run);
    free(scratch);
    return run.fault;
}
