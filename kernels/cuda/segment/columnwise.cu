// Teams of lanes leave some idle unless the width of a row is round, and tiles need launches before
// and after them. Here the threads instead run through the output without a gap, and each folds its
// own column of its own group. With so few registers, an SM holds enough of them to keep memory
// busy even if groups have only a few rows. If lengths are very skewed, the long groups take a pass
// of their own, and tiles would be up to a third faster (H100).
#include "kernels/cuda/segment/columnwise.cuh"

#include "kernels/cuda/core/column_fold.cuh"
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/segment/fold.cuh"

namespace gr::segment {
namespace {

constexpr unsigned kColumnThreads = 256;

struct ColumnwiseArgs {
    Values x;
    Groups groups;
    Output output;
    uint32_t cols, longest;
};

template <class Op>
__global__ void __launch_bounds__(kColumnThreads)
    columnwise_kernel(LaunchContext context, ColumnwiseArgs args)
{
    auto at = uint32_t(thread_number(context));
    uint32_t group = at / args.cols;
    if (!begin_kernel(context, args) || group >= args.groups.count)
        return;
    Span<uint32_t> span = span_of(args.groups, group);
    if (offsets_failed(context) || span.length() > args.longest)
        return;
    uint64_t first = uint64_t{span.begin} * args.cols + at % args.cols;
    args.output.put_one<Op>(
        at, fold_column<Op>(args.output.params, args.x, first, args.cols, int(span.length())),
        span.length());
}

} // namespace

bool suits_columnwise(const Rows &rows, const Groups &groups)
{
    if (groups.sorted || rows.gather || rows.weights || !has_foldable_columns(rows.x.dtype))
        return false;
    unsigned size = gr_dtype_size(rows.x.dtype);
    uint64_t threads = groups.count * rows.cols;
    uint64_t average = groups.entries / groups.count;
    return rows.cols * size >= tuning::kColumnwiseMinRowBytes &&
           threads >= tuning::kColumnwiseMinThreads && threads <= INT32_MAX &&
           average >= tuning::columnwise_min_average(size) &&
           2 * average <= tuning::kColumnwiseMaxLength;
}

template <class Op>
void fold_columnwise(Builder &builder, const Rows &rows, const Groups &groups, const Output &output,
                     uint32_t longest)
{
    builder.launch(columnwise_kernel<Op>,
                   {divide_up(groups.count * rows.cols, kColumnThreads), kColumnThreads,
                    fold_cost(rows, groups, output)},
                   {rows.x, groups, output, uint32_t(rows.cols), longest});
}

#define GR_INSTANTIATE(...)                                                                        \
    template void fold_columnwise<__VA_ARGS__>(Builder &, const Rows &, const Groups &,            \
                                               const Output &, uint32_t)
GR_INSTANTIATE(Sum<float>);
GR_INSTANTIATE(Extreme<float>);
GR_INSTANTIATE(Sum<double>);
GR_INSTANTIATE(Extreme<double>);
GR_INSTANTIATE(Sum<int64_t>);
GR_INSTANTIATE(Extreme<int64_t>);
#undef GR_INSTANTIATE

} // namespace gr::segment
