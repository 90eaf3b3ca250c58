// All the threads of the card go down the matrix together, so they read it nearly in the order of
// its addresses. That is up to 6% faster than tiles, which each draw on many rows (H100).
#include "kernels/cuda/ops/reduce_wide.cuh"

#include "kernels/cuda/core/column_fold.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr uint64_t kMaxDepth = 2048;  // This bounds a block's time.
constexpr uint64_t kChainedRows = 32; // This bounds the error of a sum.

// The operators that are cheap enough for this kernel. Finding positions is so only for values of 8
// bytes.
template <class Op, class A = typename Op::Value>
constexpr bool kIsCheap = kIsVectorised<Op> ||
                          (std::is_same_v<Op, ArgExtreme<A>> && sizeof(A) == 8);

struct WideArgs {
    Matrix x;
    Output output;
    uint32_t bands;
    unsigned depth; // The number of rows in a piece.
};

template <class Op>
__global__ void __launch_bounds__(kThreads) wide_kernel(LaunchContext context, WideArgs args)
{
    const Matrix &x = args.x;
    uint64_t piece = block_number(context) / args.bands;
    uint64_t column = uint64_t{block_number(context) % args.bands} * kThreads + threadIdx.x;
    uint64_t row = piece * args.depth;
    if (!begin_kernel(context, args) || column >= x.cols)
        return;
    typename Op::Acc acc = Op::identity();
#pragma unroll 1
    for (uint64_t end = min(row + args.depth, x.rows); row < end; row += kChainedRows)
        acc = Op::combine(acc, fold_column<Op>(args.output.params, x.values, row * x.cols + column,
                                               x.cols, int(min(end - row, kChainedRows)), row));
    args.output.put_one<Op>(piece * x.cols + column, acc, x.rows);
}

unsigned depth_of(const Matrix &x)
{
    uint64_t pieces = max<uint64_t>(1, tuning::kWideFoldBlocks / divide_up(x.cols, kThreads));
    return unsigned(min(round_up(divide_up(x.rows, pieces), kColumnBatch), kMaxDepth));
}

} // namespace

uint64_t wide_column_pieces(const Matrix &x, const Output &output)
{
    bool is_cheap = false;
    with_operator(output, x.values.dtype, [&](auto op) {
        is_cheap = kIsCheap<decltype(op)> && (kIsVectorised<decltype(op)> || x.size == 8);
    });
    bool suits = is_cheap && has_foldable_columns(x.values.dtype) &&
                 x.cols >= tuning::kWideFoldMinCols && x.rows >= kColumnBatch &&
                 x.rows * x.cols >= tuning::kWideFoldMinElements;
    return suits ? divide_up(x.rows, depth_of(x)) : 0;
}

void fold_wide_columns(Builder &builder, const Matrix &x, const Output &output)
{
    uint64_t bands = divide_up(x.cols, kThreads);
    with_operator(output, x.values.dtype, [&](auto op) {
        if constexpr (kIsCheap<decltype(op)>)
            builder.launch(
                wide_kernel<decltype(op)>,
                {bands * divide_up(x.rows, depth_of(x)), kThreads, x.cost() + output.cost(x.cols)},
                {x, output, uint32_t(bands), depth_of(x)});
    });
}

} // namespace gr
