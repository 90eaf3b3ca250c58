/* Sends each operation to the function that compiles it. */
#include "kernels/cpu/compile.h"

#include "kernels/cpu/ops/copy.h"
#include "kernels/cpu/ops/gather.h"
#include "kernels/cpu/ops/grouped.h"
#include "kernels/cpu/ops/make_plan.h"
#include "kernels/cpu/ops/offsets.h"
#include "kernels/cpu/ops/reduce.h"
#include "kernels/cpu/ops/scan.h"
#include "kernels/cpu/ops/softmax.h"

#include <string.h>

static void (*const compilers[])(gr_cpu_run *run) = {
    [GPUREDUCE_REDUCE] = gr_compile_reduce,       [GPUREDUCE_SCATTER] = gr_compile_grouped,
    [GPUREDUCE_SEGMENT] = gr_compile_grouped,     [GPUREDUCE_GATHER] = gr_compile_gather,
    [GPUREDUCE_SOFTMAX] = gr_compile_softmax,     [GPUREDUCE_SCAN] = gr_compile_scan,
    [GPUREDUCE_OFFSETS] = gr_compile_offsets,     [GPUREDUCE_HISTOGRAM] = gr_compile_counting,
    [GPUREDUCE_BINCOUNT] = gr_compile_counting,   [GPUREDUCE_COPY] = gr_compile_copy,
    [GPUREDUCE_MAKE_PLAN] = gr_compile_make_plan,
};

double gr_cpu_cost(const gpureduce_job *job)
{
    double cost = 0;
    GR_EACH_ROLE (role, gr_job_roles(job)) {
        const gpureduce_array *array = gr_job_array(job, (int)role);
        /* Of a table, only the rows that are looked up count. */
        bool table = role == GR_X && (job->gather.dtype || job->operation == GPUREDUCE_GATHER);
        const gpureduce_array *lookups = job->gather.dtype ? &job->gather : &job->index;
        if (array->dtype == GPUREDUCE_PLAN)
            cost += (double)(array->rows + array->cols);
        else
            cost += (double)(table ? lookups->rows : array->rows) * (double)array->cols;
    }
    return cost;
}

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
