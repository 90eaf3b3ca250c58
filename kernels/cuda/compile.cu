// Compiles a job to its launches. Inputs that must not be read where they lie are first staged,
// which means copied into scratch memory. The operation's own function under ops/ then adds the
// rest.
#include "kernels/cuda/compile.h"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {
namespace {

// Stages what every operation wants staged: host inputs other than x for speed, and client-writable
// offsets for safety. Offsets are checked only once, and changed ones could ask for unbounded work.
// An index is checked where it is used, and a strategy that relies on reading the same index twice
// takes its own snapshot().
//
// Reading a host x once and in order is as fast as copying it, so x is staged here only if many of
// its rows are looked up, and likewise the y of a dot. An operation that reads x in another way
// stages it itself. So does a lookup, which is one launch if it can be.
void stage_inputs(Builder &builder, Job &job)
{
    if (gr_job_is(&job, GR_POOLS_TABLES))
        return;
    const gpureduce_array *picks = gr_role_array(&job, gr_job_picking_role(&job), 0);
    if (picks->dtype && picks->rows > job.x.rows / 2)
        stage_if_on_host(builder, job, GR_X);
    for (auto role = GR_INDEX; role < GR_OUT; role = gr_role(role + 1)) {
        for (unsigned number = 0; number < gr_role_length(&job, role); number++) {
            if (role == GR_OFFSETS && job.is_client_writable(role))
                stage(builder, job, role);
            else if (role != GR_Y || (job.index.dtype && job.index.rows > job.y.rows / 2))
                stage_if_on_host(builder, job, role, number);
        }
    }
}

void compile(Builder &builder, Job &job)
{
    switch (job.operation) {
#define GR_OPERATION(NAME, name, ...)                                                              \
    case GPUREDUCE_##NAME:                                                                         \
        return compile_##name(builder, job);
#include "proto/job/operations.def"
#undef GR_OPERATION
    }
}

// Returns false if the job is too large.
bool build(const gr_job &job, const gr_cuda_setting &setting, bool minimise_scratch,
           gr_cuda_program &program)
{
    Builder builder(setting, program);
    Job placed(job, minimise_scratch);
    if (gr_job_roles_in(&job, GR_ON_HOST) | gr_job_roles_in(&job, GR_ON_DEVICE_IMPORTED))
        stage_inputs(builder, placed);
    compile(builder, placed);
    return builder.fits();
}

} // namespace
} // namespace gr

gpureduce_status gr_cuda_compile(const gr_job *job, const gr_cuda_setting *setting,
                                 gr_cuda_program *program, gr_error *error)
{
    bool fits = gr::build(*job, *setting, false, *program);
    if (setting->max_scratch && program->scratch_bytes > setting->max_scratch)
        fits = gr::build(*job, *setting, true, *program);
    if (!fits)
        return gr_fail(error, GPUREDUCE_UNSUPPORTED, "this %s is too large for one GPU",
                       gr_operation(job->fields.operation)->name);
    return GPUREDUCE_OK;
}
