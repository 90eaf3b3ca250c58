#include "kernels/cuda/core/staging.cuh"

#include "kernels/cuda/core/device_copy.cuh"

namespace gr {
namespace {

Values staged_values(Builder &builder, const Job &job, gr_role role, unsigned number)
{
    const gpureduce_array *array = gr_role_array(&job, role, number);
    Values staged = builder.scratch_values(array->dtype, stored_elements(*array));
    copy(builder, staged, job.values(role, number), stored_elements(*array));
    return staged;
}

} // namespace

void substitute(Job &job, gr_role role, const Values &values, unsigned number)
{
    gpureduce_array *array = gr_role_array(&job, role, number);
    *array = gpureduce_array_at(values.data, values.dtype, array->rows, array->cols);
    job.locate(role, GR_ON_DEVICE, number);
}

void stage(Builder &builder, Job &job, gr_role role, unsigned number)
{
    substitute(job, role, staged_values(builder, job, role, number), number);
}

void stage_if_on_host(Builder &builder, Job &job, gr_role role, unsigned number)
{
    if (job.values(role, number).on_host &&
        gr_array_bytes(gr_role_array(&job, role, number)) <= kMaxStagedBytes)
        stage(builder, job, role, number);
}

Values snapshot(Builder &builder, const Job &job, gr_role role, unsigned number)
{
    return job.is_client_writable(role, number) ? staged_values(builder, job, role, number)
                                                : job.values(role, number);
}

void reserve_snapshot(Builder &builder, const Job &job, gr_role role, unsigned number)
{
    if (job.is_client_writable(role, number))
        builder.scratch<char>(gr_array_bytes(gr_role_array(&job, role, number)));
}

} // namespace gr
