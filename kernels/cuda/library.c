/* The public functions of libgpureduce_cuda, which check a job, compile it, and launch it on the
 * caller's stream. */
#include "kernels/cuda/compile.h"
#include "proto/job/check.h"

#include <gpureduce/cuda.h>

#include <inttypes.h>

static _Thread_local gr_error last_error;

static gpureduce_status import_job(gr_job *ours, const gpureduce_job *theirs)
{
    gpureduce_status status = gr_job_import(ours, theirs, &last_error);
    return status == GPUREDUCE_OK ? gr_job_check_listed(&ours->fields, &ours->operands, &last_error)
                                  : status;
}

gpureduce_status gpureduce_cuda_scratch_size(const gpureduce_job *job, uint64_t *bytes)
{
    gr_job checked;
    gr_cuda_program program;
    if (!bytes)
        return gr_fail(&last_error, GPUREDUCE_INVALID, "bytes is NULL");
    gpureduce_status status = import_job(&checked, job);
    if (status == GPUREDUCE_OK)
        status = gr_cuda_compile(&checked, &(gr_cuda_setting){0}, &program, &last_error);
    if (status == GPUREDUCE_OK)
        *bytes = program.scratch_bytes;
    return status;
}

uint64_t gpureduce_cuda_plan_size(uint64_t entries, uint64_t groups)
{
    return gr_array_bytes(
        &(gpureduce_array){.dtype = GPUREDUCE_PLAN, .rows = entries, .cols = groups});
}

static gpureduce_status check_is_pointer(const gr_job *job, const gr_operand *operand)
{
    if (gr_operand_array(job, operand)->buffer)
        return gr_fail(&last_error, GPUREDUCE_INVALID,
                       "%s lies in a daemon's buffer, but this library takes device pointers",
                       gr_operand_name(operand));
    return GPUREDUCE_OK;
}

/* Placing a job changes its tables, so the caller's list is first copied to `tables`. */
static gpureduce_status place_job(gr_job *job, gpureduce_array tables[GPUREDUCE_MAX_TABLES])
{
    GR_EACH_OPERAND (operand, job)
        TRY(check_is_pointer(job, operand));
    for (size_t i = 0; i < job->fields.table_count; i++) {
        gr_operand table = gr_table_operand(i);
        TRY(check_is_pointer(job, &table));
        tables[i] = job->fields.tables[i];
    }
    job->fields.tables = tables;
    return gr_job_place(job, &last_error);
}

gpureduce_status gpureduce_cuda_run(const gpureduce_job *job, void *scratch, uint64_t scratch_bytes,
                                    gpureduce_fault *fault, struct CUstream_st *stream)
{
    gr_job checked;
    gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    gr_cuda_program program;
    gr_cuda_setting setting = {.scratch = scratch, .fault = fault};
    if (!fault || (uintptr_t)fault % _Alignof(gpureduce_fault))
        return gr_fail(&last_error, GPUREDUCE_INVALID,
                       "fault is %p, but it must be device memory at a multiple of 8 bytes",
                       (void *)fault);
    if ((uintptr_t)scratch % 16)
        return gr_fail(&last_error, GPUREDUCE_INVALID,
                       "scratch is %p, but it must start at a multiple of 16 bytes", scratch);

    gpureduce_status status = import_job(&checked, job);
    if (status == GPUREDUCE_OK)
        status = place_job(&checked, tables);
    if (status != GPUREDUCE_OK)
        return status;
    setting.card = gr_cuda_current_card();
    status = gr_cuda_compile(&checked, &setting, &program, &last_error);
    if (status != GPUREDUCE_OK)
        return status;
    if (program.scratch_bytes > (scratch ? scratch_bytes : 0))
        return gr_fail(&last_error, GPUREDUCE_INVALID,
                       "scratch has %" PRIu64 " bytes, but the job needs %" PRIu64,
                       scratch ? scratch_bytes : 0, program.scratch_bytes);

    for (size_t i = 0; i < program.count; i++) {
        cudaError_t result = gr_cuda_start(&program.launches[i], stream);
        if (result != cudaSuccess)
            return gr_fail(&last_error, GPUREDUCE_SYSTEM, "a kernel could not be launched: %s",
                           cudaGetErrorString(result));
    }
    return GPUREDUCE_OK;
}

gpureduce_status gpureduce_cuda_check(const gpureduce_fault *fault)
{
    if (!fault)
        return gr_fail(&last_error, GPUREDUCE_INVALID, "fault is NULL");
    return fault->code ? gr_fail_fault(&last_error, fault) : GPUREDUCE_OK;
}

const char *gpureduce_cuda_last_error(void)
{
    return last_error.message;
}
