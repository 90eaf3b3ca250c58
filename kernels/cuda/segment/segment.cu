// Chooses the variant of the segment kernel. Narrow rows, and jobs too large for 32-bit arithmetic,
// get the general variant, which is instantiated here.
#include "kernels/cuda/segment/segment.cuh"

#include "kernels/cuda/group/gather_reorder.cuh"
#include "kernels/cuda/segment/packed.cuh"
#include "kernels/cuda/segment/segment_kernel.cuh"
#include "kernels/cuda/segment/small.cuh"
#include "kernels/cuda/segment/wide.cuh"

namespace gr {

void fold_groups(Builder &builder, Rows rows, Groups groups, const Output &output)
{
    if (groups.count == 0 || (rows.cols == 0 && !rows.gather))
        return;
    if (rows.gather && rows.gather_fault)
        builder.expect_faults();
    if (groups.sorted && !output.has_positions && segment::reads_in_bands(rows, groups.entries))
        reorder_gather(builder, rows, groups);
    if (rows.cols < 4 || !suits_wide(rows, groups.entries, groups.count))
        with_operator(output, rows.x.dtype, [&](auto op) {
            using Op = decltype(op);
            segment::launch_fold<Op, void, 1, segment::kBatch<Op>, 3>(builder, rows, groups,
                                                                      output);
        });
    else if (!segment::fold_small(builder, rows, groups, output) &&
             !segment::fold_packed(builder, rows, groups, output))
        segment::fold_wide(builder, rows, groups, output);
}

} // namespace gr
