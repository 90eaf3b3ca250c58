// The segment kernel for rows of several lanes, with any operator and type, one element at a time.
#include "kernels/cuda/segment/wide.cuh"

#include "kernels/cuda/segment/segment_kernel.cuh"

namespace gr::segment {

constexpr int U = 8; // The number of rows that a thread has in flight, for any operator.

void fold_wide(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    with_operator(output, rows.x.dtype, [&](auto op) {
        using Op = decltype(op);
        launch_fold<Op, AnyStored, 1, U, 3>(builder, rows, groups, output,
                                            choose_layout(groups, rows, 1, U));
    });
}

} // namespace gr::segment
