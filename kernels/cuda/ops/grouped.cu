// `scatter`, `segment` and `make_plan`. Their kernels are in the lower layers, because other
// operations are built on them too.
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/scatter/scatter.cuh"
#include "kernels/cuda/segment/output.cuh"
#include "kernels/cuda/segment/segment.cuh"

namespace gr {

void compile_scatter(Builder &builder, const Job &job)
{
    scatter(builder, job, job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX));
}

void compile_segment(Builder &builder, const Job &job)
{
    Output output = begin_output(builder, job);
    fold_groups(builder, rows_of(job), checked_groups(builder, job), output);
    finish_output(builder, job, output);
}

void compile_make_plan(Builder &builder, const Job &job)
{
    make_plan(builder, job, job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX));
}

} // namespace gr
