// A loop over a row of a few 16-bit values takes longer than memory needs to deliver them. Here a
// block copies some rows into a tile, and a thread folds each with code for that very length.
#include "kernels/cuda/ops/reduce_tiny.cuh"

#include "kernels/cuda/core/run_fold.cuh"
#include "kernels/cuda/ops/reduce_layout.cuh"

namespace gr {
namespace {

constexpr int kMinLength = 2, kMaxLength = 8;

struct TinyArgs {
    Matrix x;
    Output output;
    unsigned band; // The number of rows in a tile.
};

// Whether an operator's results have 16 bits if x's values do.
template <class Op>
constexpr bool kGivesHalves = !kTakesPositions<Op> && (std::is_same_v<typename Op::Value, float> ||
                                                       std::is_same_v<Op, Moments>);

// Returns a function that finishes an accumulator of `count` values. A variance of 16 bits loses
// nothing by a reciprocal, which saves a division of doubles for each row.
template <class Op>
__device__ __forceinline__ auto finisher(const OpParams &params, unsigned count)
{
    if constexpr (std::is_same_v<Op, Moments>)
        return [&, scale = count > params.ddof ? 1.0 / (count - params.ddof) : NAN](auto acc) {
            return params.op == GPUREDUCE_STD ? sqrt(acc.squares * scale) : acc.squares * scale;
        };
    else
        return [&, count](auto acc) { return Op::finish(params, acc, count); };
}

// Folds the thread's share of a tile's rows, which have at least N elements.
template <class Op, int N = kMinLength>
__device__ __forceinline__ void fold_rows(const Output &output, const Box &box, char *tile)
{
    if constexpr (N < kMaxLength)
        if (box.width > N)
            return fold_rows<Op, N + 1>(output, box, tile);
    auto finish = finisher<Op>(output.params, N);
    auto fold_each = [&](auto *out) {
        using T = std::remove_pointer_t<decltype(out)>;
        out += box.row;
#pragma unroll(N == kMinLength ? 4 : 1)
        for (unsigned row = threadIdx.x; row < box.height; row += kFoldThreads) {
            TypedRun<T, FixedRun<T, N>> run{{tile + row * N * sizeof(T)}};
            out[row] = convert<T>(finish(fold_typed(Op{}, output.params, run)));
        }
    };
    HalfDtypes::with_pointer(output.out, fold_each);
}

template <class Op>
__global__ void __launch_bounds__(kFoldThreads, blocks_per_sm(kFoldThreads, 5))
    tiny_kernel(LaunchContext context, TinyArgs args)
{
    extern __shared__ uint4 shared[];
    uint64_t first = uint64_t{block_number(context)} * args.band;
    Box box{first, 0, unsigned(min<uint64_t>(args.band, args.x.rows - first)),
            unsigned(args.x.cols)};
    if (!begin_kernel(context, args))
        return;
    Tile tile =
        request_tile(args.x, box, reinterpret_cast<char *>(shared), unsigned(args.x.row_bytes()));
    await_tile();
    fold_rows<Op>(args.output, box, tile.data);
}

} // namespace

bool fold_tiny_rows(Builder &builder, const Matrix &x, const Output &output)
{
    if (!HalfDtypes::has(x.values.dtype) || x.cols < kMinLength || x.cols > kMaxLength ||
        output.indirect)
        return false;
    bool suits = false;
    with_operator(output, x.values.dtype, [&](auto op) {
        if constexpr (kGivesHalves<decltype(op)>) {
            unsigned band = choose_fold_layout(x, true).band;
            builder.launch(tiny_kernel<decltype(op)>,
                           {divide_up(x.rows, band), kFoldThreads, x.cost() + output.cost(x.rows),
                            tile_bytes(band, unsigned(x.row_bytes()))},
                           {x, output, band});
            suits = true;
        }
    });
    return suits;
}

} // namespace gr
