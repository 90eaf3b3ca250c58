// The segment kernel with vector loads, for the sum, mean, min and max of rows that divide into
// packs.
//
// The shape alone decides whether a job comes here. Alignment only picks among variants that all
// combine in the same order, so the bits of a result do not depend on addresses.
#include "kernels/cuda/segment/packed.cuh"

#include "kernels/cuda/segment/segment_kernel.cuh"

namespace gr::segment {
namespace {

template <class Op, int V>
void launch_for_type(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    constexpr int U = kBatch<Op>;
    if constexpr (std::is_same_v<typename Op::Value, float>) {
        bool plain = rows.x.allows_packs(V) && !rows.weights;
        if (plain && rows.x.dtype == GPUREDUCE_F32)
            return launch_fold<Op, float, V, U, 4>(builder, rows, groups, output);
        if (plain && rows.x.dtype == GPUREDUCE_F16)
            return launch_fold<Op, __half, V, U, 4>(builder, rows, groups, output);
        if (plain && rows.x.dtype == GPUREDUCE_BF16)
            return launch_fold<Op, __nv_bfloat16, V, U, 4>(builder, rows, groups, output);
    }
    launch_fold<Op, AnyStored, V, U, 2>(builder, rows, groups, output);
}

} // namespace

bool fold_packed(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    bool suits = false;
    with_operator(output, rows.x.dtype, [&](auto op) {
        using Op = decltype(op);
        if constexpr (kIsVectorised<Op>) {
            constexpr int V = 16 / sizeof(typename Op::Value);
            suits = rows.cols % V == 0 && rows.cols >= 4 * V;
            if (suits)
                launch_for_type<Op, V>(builder, rows, groups, output);
        }
    });
    return suits;
}

} // namespace gr::segment
