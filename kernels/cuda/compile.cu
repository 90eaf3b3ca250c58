// Compiles a job to its launches. Inputs that must not be read where they lie are first staged,
// which means copied into scratch memory. The operation's own function under ops/ then adds the
// rest.
#include "kernels/cuda/compile.h"

#include "kernels/cuda/core/device_copy.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/scatter/choose.cuh"

namespace gr {
namespace {

// Larger host arrays are read in place, so that they may exceed the device's memory.
constexpr uint64_t kMaxStagedBytes = uint64_t{128} << 20;

// Whether the kernels read x out of order or more than once. A host array is worth staging only
// then, because reading it once and in order is as fast as copying it.
bool reads_x_out_of_order(const Job &job)
{
    if (job.operation == GPUREDUCE_GATHER || job.gather.dtype) {
        uint64_t lookups = job.gather.dtype ? job.gather.rows : job.index.rows;
        return lookups > job.x.rows / 2;
    }
    if (job.operation == GPUREDUCE_SCATTER)
        return !allows_atomics(job) &&
               job.x.cols * gr_dtype_size(job.x.dtype) < tuning::kMinUnstagedRowBytes;
    return job.operation == GPUREDUCE_SOFTMAX ||
           (job.operation == GPUREDUCE_SCAN && job.per == GPUREDUCE_PER_COLUMN);
}

// Stages host inputs for speed, and two kinds of client-writable input for safety. Offsets are
// checked only once, and changed ones could ask for unbounded work. The splits of an `offsets` job
// are read more than once. An index is checked where it is used, and a strategy that relies on
// reading the same index twice takes its own snapshot().
void stage_inputs(Builder &builder, Job &job)
{
    uint32_t wanted = job.host_roles & GR_INPUT_ROLES;
    if (!reads_x_out_of_order(job))
        wanted &= ~GR_BIT(GR_X);
    wanted |= job.client_writable_roles & GR_BIT(GR_OFFSETS);
    if (gr_job_takes(&job, GR_ALIGN))
        wanted |= (job.host_roles | job.client_writable_roles) & GR_BIT(GR_X);

    for (; wanted; wanted &= wanted - 1) {
        auto role = gr_role(__builtin_ctz(wanted));
        gpureduce_array *array = gr_role_array(&job, role, 0);
        if (gr_array_bytes(array) > kMaxStagedBytes && role != GR_OFFSETS)
            continue;
        array->data = staged_values(builder, job, role).data;
        job.host_roles &= ~GR_BIT(role);
        job.client_writable_roles &= ~GR_BIT(role);
    }
}

void compile(Builder &builder, const Job &job)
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
    if (placed.host_roles | placed.client_writable_roles)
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
