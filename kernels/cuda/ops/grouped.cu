// `scatter`, `segment`, `gather` and `make_plan`. Their kernels are in the lower layers, because
// other operations are built on them too.
#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/gather.cuh"
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/scatter/choose.cuh"
#include "kernels/cuda/scatter/scatter.cuh"
#include "kernels/cuda/segment/output.cuh"
#include "kernels/cuda/segment/segment.cuh"
#include "kernels/cuda/segment/tally.cuh"

namespace gr {

void compile_scatter(Builder &builder, Job &job)
{
    // Sorted rows are read out of order, which is slow over the bus if they are narrow.
    uint64_t cols = job.has(GPUREDUCE_ELEMENTWISE) ? 1 : job.x.cols;
    if (!job.gather.dtype && !allows_atomics(job) && !is_tallied(job) &&
        cols * gr_dtype_size(job.x.dtype) < tuning::kMinUnstagedRowBytes)
        stage_if_on_host(builder, job, GR_X);
    scatter(builder, job, job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX));
}

void compile_segment(Builder &builder, Job &job)
{
    if (is_tallied(job))
        return tally_groups(builder, job, groups_of(builder, job));
    Output output = begin_output(builder, job);
    fold_groups(builder, rows_of(job), groups_of(builder, job), output);
    finish_output(builder, job, output);
}

void compile_gather(Builder &builder, Job &job)
{
    gather(builder, job, job.fault_unless_skipped(GPUREDUCE_FAULT_LOOKUP));
}

void compile_make_plan(Builder &builder, Job &job)
{
    make_plan(builder, job, job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX));
}

} // namespace gr
