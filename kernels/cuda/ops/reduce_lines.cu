// Folds the rows or the columns of a matrix, through tiles in shared memory. reduce_layout.cuh
// describes the division of the work. Where several blocks share a line, each leaves a partial
// result in scratch memory, and a second kernel joins them. Tiny rows and the columns of a wide
// matrix have kernels of their own.
#include "kernels/cuda/ops/reduce_lines.cuh"

#include "kernels/cuda/core/run_fold.cuh"
#include "kernels/cuda/ops/reduce_layout.cuh"
#include "kernels/cuda/ops/reduce_tiny.cuh"
#include "kernels/cuda/ops/reduce_wide.cuh"

namespace gr {

extern __shared__ uint4 shared_memory[]; // of both kernels

namespace {

// A thread of the join takes one batch of partial results if it can, and at most kMaxJoinBatches.
constexpr unsigned kJoinBatch = 4, kMaxJoinBatches = 4;

// Combines the lanes of each slot in a tree, and returns slot i's result in thread i. The whole
// block calls this. `shared` has one element for each thread.
template <class Op, class Acc = typename Op::Acc>
__device__ __forceinline__ Acc combine_lanes(Acc acc, unsigned slot, unsigned lane, unsigned slots,
                                             unsigned lanes, Acc *shared)
{
    if (slot < slots && lane < lanes)
        shared[lane * slots + slot] = acc;
    __syncthreads();
    acc = shared[threadIdx.x];
#pragma unroll 1
    for (unsigned half = lanes / 2; half; half /= 2) {
        if (threadIdx.x < half * slots)
            shared[threadIdx.x] = acc = Op::combine(acc, shared[threadIdx.x + half * slots]);
        __syncthreads();
    }
    return acc;
}

struct FoldArgs {
    Matrix x;
    FoldLayout layout;
    Output output; // It has one row of results for each piece.
};

// The exponentials of doubles would spill the registers of more blocks.
template <class Op>
constexpr unsigned kFoldBlocks = kIsVectorised<Op>                       ? 6
                                 : std::is_same_v<Op, LogSumExp<double>> ? 4
                                                                         : 5;

template <class Op>
__global__ void __launch_bounds__(kFoldThreads, blocks_per_sm(kFoldThreads, kFoldBlocks<Op>))
    fold_kernel(LaunchContext context, FoldArgs args)
{
    using Acc = typename Op::Acc;
    const FoldLayout &layout = args.layout;

    // Neighbouring blocks, and neighbouring threads, go along a row.
    bool per_row = layout.per_row;
    auto across = uint32_t(per_row ? layout.pieces : layout.bands);
    uint32_t block_row = block_number(context) / across;
    uint32_t block_column = block_number(context) % across;
    uint64_t piece = per_row ? block_column : block_row;
    uint64_t line = uint64_t{per_row ? block_row : block_column} * layout.band;
    auto lines = unsigned(min<uint64_t>(layout.band, layout.lines - line));
    unsigned lanes = 1U << layout.log_lanes;
    unsigned slot = per_row ? threadIdx.x >> layout.log_lanes : threadIdx.x % layout.slots;
    unsigned lane = per_row ? threadIdx.x & (lanes - 1) : threadIdx.x / layout.slots;
    unsigned line_step = per_row ? layout.pitch : args.x.size;
    unsigned element_step = per_row ? args.x.size : layout.pitch;
    uint64_t results = piece * layout.lines + line;
    bool folds_alone = lanes == 1 && layout.depth == layout.length;
    if (!begin_kernel(context, args))
        return;

    Acc acc = Op::identity();
    for (uint64_t first = piece * layout.depth; first < layout.length;
         first += layout.pieces * layout.depth) {
        auto depth = unsigned(min<uint64_t>(layout.depth, layout.length - first));
        Box box = per_row ? Box{line, first, lines, depth} : Box{first, line, depth, lines};
        Tile tile =
            request_tile(args.x, box, reinterpret_cast<char *>(shared_memory), layout.pitch);
        await_tile();
        int count = int(depth + lanes - 1 - lane) >> layout.log_lanes;
        auto run_of = [&](unsigned own) {
            return StridedRun{tile.data + own * line_step + lane * element_step,
                              int(element_step * lanes), count};
        };
        unsigned end = lane < lanes ? lines : 0;
        if (folds_alone && takes_plain_results<Op>(args.output))
            return fold_runs_into<Op>(args.output, args.x.values.dtype,
                                      {results, 1, slot, end, blockDim.x}, run_of);
#pragma unroll 1
        for (unsigned own = slot; own < end; own += blockDim.x) {
            Acc part = fold_run<Op>(args.output.params, args.x.values.dtype, run_of(own),
                                    first + lane, lanes);
            if (folds_alone)
                args.output.put_one<Op>(results + own, part, layout.length);
            else
                acc = Op::combine(acc, part);
        }
        if (folds_alone)
            return;
        __syncthreads();
    }
    acc = combine_lanes<Op>(acc, slot, lane, layout.slots, lanes,
                            reinterpret_cast<Acc *>(shared_memory));
    if (threadIdx.x < lines)
        args.output.put_one<Op>(results + threadIdx.x, acc, layout.length);
}

struct JoinArgs {
    const void *partials; // One row of accumulators for each piece.
    Output output;        // It has one row of results for each `depth` pieces.
    uint64_t lines, length, pieces;
    uint32_t bands;
    unsigned lanes, depth;
};

template <class Op>
__global__ void __launch_bounds__(kFoldThreads) join_kernel(LaunchContext context, JoinArgs args)
{
    using Acc = typename Op::Acc;
    unsigned slots = kFoldThreads / args.lanes;
    unsigned slot = threadIdx.x % slots;
    unsigned lane = threadIdx.x / slots;
    uint64_t row = block_number(context) / args.bands;
    uint64_t line = uint64_t{block_number(context) % args.bands} * slots + slot;
    uint64_t end = line < args.lines ? min(args.pieces, (row + 1) * args.depth) : 0;
    if (!begin_kernel(context, args))
        return;

    const Acc *partials = static_cast<const Acc *>(args.partials) + line;
    Acc acc = Op::identity();
#pragma unroll 1
    for (uint64_t piece = row * args.depth + lane; piece < end; piece += kJoinBatch * args.lanes) {
        Acc batch[kJoinBatch]; // All of these are loaded before the first is used.
#pragma unroll
        for (unsigned u = 0; u < kJoinBatch; u++)
            batch[u] = partials[min(piece + u * args.lanes, end - 1) * args.lines];
#pragma unroll
        for (unsigned u = 0; u < kJoinBatch; u++)
            if (piece + u * args.lanes < end)
                acc = Op::combine(acc, batch[u]);
    }
    acc = combine_lanes<Op>(acc, slot, lane, slots, args.lanes,
                            reinterpret_cast<Acc *>(shared_memory));
    if (lane == 0 && line < args.lines)
        args.output.put_one<Op>(row * args.lines + line, acc, args.length);
}

// Returns `output` if there is one piece, and otherwise an output of accumulators in scratch
// memory.
template <class Op>
Output output_of_pieces(Builder &builder, Output output, uint64_t pieces, uint64_t lines)
{
    if (pieces > 1) {
        output.accumulators = builder.scratch<typename Op::Acc>(pieces * lines);
        output.indirect = true;
    }
    return output;
}

template <class Op>
void join_pieces(Builder &builder, const void *partials, uint64_t pieces, uint64_t lines,
                 uint64_t length, const Output &output)
{
    constexpr unsigned kAccBytes = sizeof(typename Op::Acc);
    auto lanes = unsigned(
        min<uint64_t>(kFoldThreads, uint64_t{1} << log2_up(divide_up(pieces, kJoinBatch))));
    unsigned depth = lanes * kJoinBatch * kMaxJoinBatches;
    uint64_t bands = divide_up(lines, kFoldThreads / lanes);
    uint64_t rows = max<uint64_t>(1, divide_up(pieces, depth));
    Output joined = output_of_pieces<Op>(builder, output, rows, lines);
    builder.launch(join_kernel<Op>,
                   {rows * bands, kFoldThreads, pieces * lines * kAccBytes + output.cost(lines),
                    kFoldThreads * kAccBytes},
                   {partials, joined, lines, length, pieces, uint32_t(bands), lanes, depth});
    if (rows > 1)
        join_pieces<Op>(builder, joined.accumulators, rows, lines, length, output);
}

template <class Op>
void launch_fold(Builder &builder, const Matrix &x, bool per_row, const Output &output)
{
    constexpr unsigned kAccBytes = sizeof(typename Op::Acc);
    if (x.rows == 0 || x.cols == 0) // Each line, if there is one, is the join of no pieces.
        return join_pieces<Op>(builder, nullptr, 0, per_row ? x.rows : x.cols, 0, output);
    if (per_row && fold_tiny_rows(builder, x, output))
        return;
    FoldLayout layout = choose_fold_layout(x, per_row);
    uint64_t wide_pieces = per_row ? 0 : wide_column_pieces(x, output);
    uint64_t pieces = wide_pieces ? wide_pieces : layout.pieces;
    Output folded = output_of_pieces<Op>(builder, output, pieces, layout.lines);
    if (wide_pieces)
        fold_wide_columns(builder, x, folded);
    else
        builder.launch(fold_kernel<Op>,
                       {layout.bands * pieces, layout.threads, x.cost() + output.cost(layout.lines),
                        max(layout.tile_bytes(), layout.threads * kAccBytes)},
                       {x, layout, folded});
    if (pieces > 1)
        join_pieces<Op>(builder, folded.accumulators, pieces, layout.lines, layout.length, output);
}

} // namespace

void fold_lines(Builder &builder, const Matrix &x, bool per_row, const Output &output)
{
    with_operator(output, x.values.dtype,
                  [&](auto op) { launch_fold<decltype(op)>(builder, x, per_row, output); });
}

} // namespace gr
