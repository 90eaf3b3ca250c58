// The segment kernel for rows of several lanes, with any operator and type, one element at a time.
#include "kernels/cuda/segment/wide.cuh"

#include "kernels/cuda/segment/segment_kernel.cuh"

namespace gr::segment {

void fold_wide(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    with_operator(output, rows.x.dtype, [&](auto op) {
        using Op = decltype(op);
        launch_fold<Op, AnyStored, 1, kBatch<Op>, 3>(builder, rows, groups, output,
                                                     choose_layout(groups, rows, 1, kBatch<Op>));
    });
}

} // namespace gr::segment
