// The segment kernel with vector loads, for the sum, mean, min and max of rows of several packs and
// of long groups of one column. It also takes float sums with heads, and extremes with positions.
//
// The shape alone decides whether a job comes here. Alignment only picks among variants that all
// combine in the same order, so the bits of a result do not depend on addresses.
#include "kernels/cuda/segment/packed.cuh"

#include "kernels/cuda/segment/columnwise.cuh"
#include "kernels/cuda/segment/segment_kernel.cuh"
#include "kernels/cuda/segment/short_groups.cuh"

namespace gr::segment {
namespace {

template <class Op, int V>
void launch_for_type(Builder &builder, const Rows &rows, const Groups &groups, const Output &output,
                     const Layout &layout)
{
    constexpr int U = kBatch<Op>;
    if constexpr (std::is_same_v<typename Op::Value, float>) {
        constexpr bool kSums = std::is_same_v<Op, Sum<float>>;
        constexpr int kBlocks = V == 4 ? 4 : 3;
        auto launch_for = [&](auto element) {
            using T = decltype(element);
            if constexpr (kSums)
                if (rows.weights)
                    return launch_fold<Op, Weighted<T>, V, U, 3>(builder, rows, groups, output,
                                                                 layout);
            launch_fold<Op, T, V, U, kBlocks>(builder, rows, groups, output, layout);
        };
        bool is_plain = rows.allows_packs(V) && (kSums || !rows.weights);
        if (is_plain && rows.x.dtype == GPUREDUCE_F16)
            return launch_for(__half{});
        if (is_plain && rows.x.dtype == GPUREDUCE_BF16)
            return launch_for(__nv_bfloat16{});
        if constexpr (V == 4)
            if (is_plain)
                return launch_for(float{});
        if (HalfDtypes::has(rows.x.dtype) && 1U << layout.log_lanes >= V)
            return launch_fold<Op, Buffered, V, U, kBlocks>(builder, rows, groups, output, layout);
    }
    static_assert(tuning::kLongPackMinCols >= 8 * 8,
                  "rows in packs of 8 are wide enough to buffer");
    if constexpr (V <= 4)
        launch_fold<Op, AnyStored, V, U, V == 4 ? 3 : 2>(builder, rows, groups, output, layout);
}

template <class Op, int V>
void launch_packed(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    auto launch = [&](const Layout &layout) {
        launch_for_type<Op, V>(builder, rows, groups, output, layout);
    };
    if (std::is_same_v<Op, Sum<float>> && suits_bags(rows, groups)) {
        launch(layout_after_bags(rows, groups));
    } else if (suits_short_groups(rows, groups, V)) {
        Layout layout =
            choose_layout_beyond(groups, rows, V, kBatch<Op>, tuning::kShortGroupMaxLength);
        launch(layout);
        if (!rows.allows_packs(V) && suits_columnwise(rows, groups))
            fold_columnwise<Op>(builder, rows, groups, output, uint32_t(layout.longest_short));
        else
            fold_short_groups<Op, V>(builder, rows, groups, output, layout);
    } else {
        launch(choose_layout(groups, rows, V, kBatch<Op>));
    }
}

// The variant for plain f32 rows spills no registers, and takes a sixth less time (H100).
void launch_ranked(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    constexpr int V = 4, U = 8;
    Layout layout = choose_layout(groups, rows, V, U);
    if (rows.x.dtype == GPUREDUCE_F32 && rows.allows_packs(V) && !rows.weights)
        launch_fold<RankedExtreme, float, V, U, 3>(builder, rows, groups, output, layout);
    else
        launch_fold<RankedExtreme, AnyStored, V, U, 3>(builder, rows, groups, output, layout);
}

} // namespace

bool fold_packed(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    bool suits = false;
    with_operator(output, rows.x.dtype, [&](auto op) {
        using Op = decltype(op);
        if constexpr (kIsVectorised<Op>) {
            constexpr int V = 16 / sizeof(typename Op::Value);
            suits = rows.cols >= 4 * V || suits_short_groups(rows, groups, V);
            // Rows of a 16-bit type get packs of 16 bytes too. If only shorter ones divide them,
            // that takes a buffer, which pays only for the rows of an embedding table (H100).
            if constexpr (V == 4)
                if (suits && gr_dtype_size(rows.x.dtype) == 2 &&
                    rows.cols >= tuning::kLongPackMinCols &&
                    (rows.cols % 8 != 4 || (rows.gather && !reuses_rows(rows, groups))))
                    return launch_packed<Op, 8>(builder, rows, groups, output);
            if (suits)
                launch_packed<Op, V>(builder, rows, groups, output);
        } else if constexpr (std::is_same_v<Op, ArgExtreme<float>>) {
            suits = rows.cols >= tuning::kPackedPositionsMinCols;
            if (suits)
                launch_ranked(builder, rows, groups, output);
        }
    });
    return suits;
}

bool fold_by_columns(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    if (!suits_columnwise(rows, groups))
        return false;
    return with_vectorised_operator(output, rows.x.dtype, [&](auto op) {
        using Op = decltype(op);
        constexpr int V = 16 / sizeof(typename Op::Value);
        Layout layout =
            choose_layout_beyond(groups, rows, V, kBatch<Op>, tuning::kColumnwiseMaxLength);
        launch_for_type<Op, V>(builder, rows, groups, output, layout);
        fold_columnwise<Op>(builder, rows, groups, output, uint32_t(layout.longest_short));
    });
}

bool fold_heads(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    constexpr int V = 4, U = 8;
    bool suits = false;
    with_operator(output, rows.x.dtype,
                  [&](auto op) { suits = std::is_same_v<decltype(op), Sum<float>>; });
    if (!suits || rows.head_cols % V || rows.cols < 4 * V)
        return false;
    launch_fold<Sum<float>, WeightedByHead, V, U, 3>(builder, rows, groups, output,
                                                     choose_layout(groups, rows, V, U));
    return true;
}

bool fold_flat(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    if (rows.cols != 1 || groups.sorted || rows.gather || rows.weights ||
        groups.entries < tuning::kFlatMinAverage * groups.count)
        return false;
    if (HalfDtypes::has(rows.x.dtype) && groups.entries >= tuning::kTiledMinElements &&
        groups.entries < tuning::kFlatMinAverageOfHalves * groups.count)
        return false;
    return with_vectorised_operator(output, rows.x.dtype, [&](auto op) {
        using Op = decltype(op);
        constexpr int U = kBatch<Op>;
        launch_fold<Op, FlatStored, 1, U, 4>(
            builder, rows, groups, output,
            choose_flat_layout(groups, U * 16 / sizeof(typename Op::Value)));
    });
}

} // namespace gr::segment
