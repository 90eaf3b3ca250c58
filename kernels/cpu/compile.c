/* Sends each operation to the function that compiles it. */
#include "kernels/cpu/compile.h"

#include "kernels/cpu/ops/ops.h"

static void (*const compilers[GR_OPERATION_LIMIT])(gr_cpu_run *run) = {
#define GR_OPERATION(NAME, name, ...) [GPUREDUCE_##NAME] = gr_compile_##name,
#include "proto/job/operations.def"
#undef GR_OPERATION
};

uint64_t gr_cpu_compile(gr_cpu_run *run, const gr_simd *simd, const gpureduce_job *job,
                        void *scratch, uint64_t capacity)
{
    gr_start_run(run, simd, job, scratch, capacity);
    compilers[job->operation](run);
    gr_rewind(run);
    return run->needed;
}
