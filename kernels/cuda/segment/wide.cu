// The segment kernel for rows of several lanes, with any operator, type and width.
#include "kernels/cuda/segment/segment.cuh"

namespace gr::segment {

void fold_wide(Builder &builder, const Rows &rows, const Groups &groups, const Sink &sink)
{
    with_operator(sink, rows.x.dtype, [&](auto op) {
        using Op = decltype(op);
        launch_fold<Op, AnyStored, 1, kBatch<Op>, 3>(builder, rows, groups, sink);
    });
}

} // namespace gr::segment
