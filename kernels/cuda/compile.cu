// From a job to its launches: stages what must not be read in place, then calls the family.
#include "kernels/cuda/segment/fold.cuh"

#include <atomic>
#include <cstdlib>

namespace gr {
namespace {

// Larger host arrays are read in place, so that they may exceed the device's memory.
constexpr uint64_t kMaxStagedBytes = uint64_t{128} << 20;

// Reading host memory in order, once, is as fast as copying it. Anything else is not.
bool reads_x_out_of_order(const Job &job)
{
    if (job.operation == GPUREDUCE_GATHER || job.gather.dtype) {
        uint64_t lookups = job.gather.dtype ? job.gather.rows : job.index.rows;
        return lookups > job.x.rows / 2;
    }
    if (job.operation == GPUREDUCE_SCATTER)
        return !allows_atomics(job) && job.x.cols * gr_dtype_size(job.x.dtype) < 128;
    return job.operation == GPUREDUCE_SOFTMAX ||
           (job.operation == GPUREDUCE_SCAN && job.per == GPUREDUCE_PER_COLUMN);
}

Values staged_values(Builder &builder, const Job &job, gr_role role)
{
    const gpureduce_array *array = gr_role_array(&job, role, 0);
    Values staged = builder.scratch_values(array->dtype, gr_array_elements(array));
    copy(builder, staged, job.values(role), gr_array_elements(array));
    return staged;
}

// Kernels check indices where they use them. Offsets are checked once, because changed ones could
// ask for unbounded work, and splits are read more than once, so a client must not reach those.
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

// False if the job is too large.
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

// Never launched. Its attributes tell which version of the kernels a device runs.
__global__ void probe_kernel() {}

// The most that a kernel declares beside a launch's own shared memory. Limits count both.
constexpr int kStaticShared = 2 << 10;

enum Ability : uint8_t { kAsked = 1, kOverlap = 2, kLargeShared = 4 };

// Of the current device. A launch may overlap the one before only if the code that this device runs
// calls pdl_wait(), which code built from older PTX does not.
unsigned abilities()
{
    constexpr int kDevices = 64;
    static std::atomic<uint8_t> known[kDevices];
    int device = 0;
    if (gr_cuda_portable() || cudaGetDevice(&device) != cudaSuccess || device >= kDevices)
        return 0;
    if (!known[device]) {
        cudaFuncAttributes attributes;
        int shared = 0;
        if (cudaFuncGetAttributes(&attributes, probe_kernel) != cudaSuccess ||
            cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, device) !=
                cudaSuccess)
            return 0;
        known[device] = kAsked | (attributes.ptxVersion >= 90 ? kOverlap : 0) |
                        (shared >= GR_CUDA_MAX_SHARED + kStaticShared ? kLargeShared : 0);
    }
    return known[device];
}

} // namespace

Values snapshot(Builder &builder, const Job &job, gr_role role)
{
    bool reachable = (job.host_roles | job.client_writable_roles) & GR_BIT(role);
    return reachable ? staged_values(builder, job, role) : job.values(role);
}

} // namespace gr

bool gr_cuda_portable(void)
{
    static const bool portable = [] {
        const char *value = getenv("GPUREDUCE_PORTABLE");
        return value && strcmp(value, "1") == 0;
    }();
    return portable;
}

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

bool gr_cuda_has_large_shared(void)
{
    return gr::abilities() & gr::kLargeShared;
}

bool gr_cuda_has_pdl(void)
{
    return gr::abilities() & gr::kOverlap;
}

cudaError_t gr_cuda_allow_shared(const gr_cuda_launch *launch)
{
    if (launch->shared_bytes + gr::kStaticShared <= GR_CUDA_DEFAULT_SHARED ||
        !gr_cuda_has_large_shared())
        return cudaSuccess;
    return cudaFuncSetAttribute(launch->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                GR_CUDA_MAX_SHARED);
}

cudaError_t gr_cuda_start(const gr_cuda_launch *launch, cudaStream_t stream)
{
    if (cudaError_t result = gr_cuda_allow_shared(launch); result != cudaSuccess)
        return result;
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{launch->blocks, launch->threads, launch->shared_bytes,
                              stream,         &overlap,        gr_cuda_has_pdl() ? 1U : 0U};
    const void *parameters[] = {&launch->context, launch->arguments};
    return cudaLaunchKernelExC(&config, launch->kernel, const_cast<void **>(parameters));
}
