#include "kernels/cuda/core/staging.cuh"

#include "kernels/cuda/core/device_copy.cuh"

namespace gr {
namespace {

Values staged_values(Builder &builder, const Job &job, gr_role role)
{
    const gpureduce_array *array = gr_role_array(&job, role, 0);
    Values staged = builder.scratch_values(array->dtype, stored_elements(*array));
    copy(builder, staged, job.values(role), stored_elements(*array));
    return staged;
}

} // namespace

void substitute(Job &job, gr_role role, const Values &values)
{
    gpureduce_array *array = gr_role_array(&job, role, 0);
    *array = gpureduce_array_at(values.data, values.dtype, array->rows, array->cols);
    job.host_roles &= ~GR_BIT(role);
    job.imported_roles &= ~GR_BIT(role);
}

void stage(Builder &builder, Job &job, gr_role role)
{
    substitute(job, role, staged_values(builder, job, role));
}

void stage_if_on_host(Builder &builder, Job &job, gr_role role)
{
    if (job.values(role).on_host && gr_array_bytes(gr_role_array(&job, role, 0)) <= kMaxStagedBytes)
        stage(builder, job, role);
}

Values snapshot(Builder &builder, const Job &job, gr_role role)
{
    return job.is_client_writable(role) ? staged_values(builder, job, role) : job.values(role);
}

void reserve_snapshot(Builder &builder, const Job &job, gr_role role)
{
    if (job.is_client_writable(role))
        builder.scratch<char>(gr_array_bytes(gr_role_array(&job, role, 0)));
}

} // namespace gr
