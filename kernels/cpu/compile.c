/* Sends each operation to the function that compiles it. */
#include "kernels/cpu/compile.h"

#include "kernels/cpu/ops/ops.h"

#include <string.h>

static void (*const compilers[GR_OPERATION_LIMIT])(gr_cpu_run *run) = {
#define GR_OPERATION(NAME, name, ...) [GPUREDUCE_##NAME] = gr_compile_##name,
#include "proto/job/operations.def"
#undef GR_OPERATION
};

uint64_t gr_cpu_compile(gr_cpu_run *run, const gr_simd *simd, const gpureduce_job *job,
                        void *scratch, uint64_t capacity)
{
    memset(run, 0, offsetof(gr_cpu_run, phases));
    run->job = job;
    run->simd = simd;
    run->scratch = scratch;
    run->capacity = capacity;
    compilers[job->operation](run);
    gr_rewind(run);
    return run->needed;
}
