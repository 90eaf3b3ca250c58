// The kernel that joins the heads and tails of a merge path's pieces. A thread joins a head with a
// few tails by itself, and the whole block takes each head that has many.
#include "kernels/cuda/segment/carries.cuh"

#include "kernels/cuda/group/offsets_check.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kMaxSlots = 8; // The columns that one block takes, which fill whole sectors.
constexpr unsigned kMaxTailsAlone = 32;
constexpr unsigned kBatch = 4;         // The tails that a thread has in flight.
constexpr unsigned kChainedTails = 64; // The most that are added in a row, which bounds rounding.

struct JoinArgs {
    MergePath path;
    PathOutput output;
    uint32_t pieces, bands;
    unsigned log_slots;
};

// Folds one column of the tails of pieces first, first + stride, and so on below `end`.
template <class Op>
__device__ __forceinline__ Counted<Op> fold_tails(const PathOutput &output, uint32_t column,
                                                  uint32_t first, uint32_t end, unsigned stride)
{
    auto total = Counted<Op>::none();
#pragma unroll 1
    while (first < end) {
        auto chain = Counted<Op>::none();
        uint32_t stop = min(end, first + kChainedTails * stride);
#pragma unroll 1
        for (; first < stop; first += kBatch * stride) {
            Counted<Op> batch[kBatch];
#pragma unroll
            for (unsigned u = 0; u < kBatch; u++)
                batch[u] = output.tail<Op>(min(first + u * stride, stop - 1))[column];
#pragma unroll
            for (unsigned u = 0; u < kBatch; u++)
                if (first + u * stride < stop)
                    chain.add(batch[u]);
        }
        total.add(chain);
    }
    return total;
}

template <class Op>
__global__ void __launch_bounds__(kThreads) join_kernel(LaunchContext context, JoinArgs args)
{
    __shared__ Counted<Op> partials[kThreads / kWarp][kMaxSlots];
    __shared__ Span<uint32_t> long_joins[kThreads / kMaxTailsAlone + 1];
    __shared__ unsigned long_count;
    const MergePath &path = args.path;
    const PathOutput &output = args.output;
    unsigned slots = 1U << args.log_slots;
    unsigned lanes = kThreads >> args.log_slots;
    unsigned slot = threadIdx.x & (slots - 1);
    unsigned lane = threadIdx.x >> args.log_slots;
    uint32_t piece = block_number(context) / args.bands * lanes + lane;
    uint32_t column = block_number(context) % args.bands * slots + slot;
    bool in_row = column < output.width;
    if (threadIdx.x == 0)
        long_count = 0;
    __syncthreads();
    if (!begin_kernel(context, args) || offsets_failed(context))
        return;
    auto finish = [&](uint32_t last, Counted<Op> tails) {
        tails.add(output.head<Op>(last)[column]);
        output.put(path, path.start_of_piece(last).group, column, tails);
    };

    uint32_t group = path.start_of_piece(min(piece, args.pieces)).group;
    if (in_row && piece < args.pieces && group < path.start_of_piece(piece + 1).group &&
        output.is_carried(path, group)) {
        uint32_t first = min(path.first_piece_of(group), piece);
        if (piece - first <= kMaxTailsAlone)
            finish(piece, fold_tails<Op>(output, column, first, piece, 1));
        else if (slot == 0) // The list can fill only if the offsets change during the job.
            long_joins[min(atomicAdd(&long_count, 1), kThreads / kMaxTailsAlone)] = {first, piece};
    }
    __syncthreads();

    for (unsigned i = 0; i < min(long_count, kThreads / kMaxTailsAlone + 1); i++) {
        auto [first, last] = long_joins[i];
        auto tails = fold_tails<Op>(output, column, first + lane, in_row ? last : 0, lanes);
        for (unsigned step = kWarp / 2; step >= slots; step /= 2)
            tails.add(shuffle_down(tails, step));
        if (lane_number() < slots)
            partials[threadIdx.x / kWarp][slot] = tails;
        __syncthreads();
        if (lane == 0 && in_row) {
#pragma unroll 1
            for (unsigned warp = 1; warp < kThreads / kWarp; warp++)
                tails.add(partials[warp][slot]);
            finish(last, tails);
        }
        __syncthreads();
    }
}

} // namespace

unsigned counted_bytes(const Output &output, gpureduce_dtype dtype)
{
    unsigned bytes = 0;
    with_operator(output, dtype, [&](auto op) { bytes = sizeof(Counted<decltype(op)>); });
    return bytes;
}

PathOutput begin_path_output(Builder &builder, const MergePath &path, const Output &output,
                             gpureduce_dtype dtype, uint32_t width, uint64_t results)
{
    uint64_t bytes = uint64_t{2} * path.pieces() * width * counted_bytes(output, dtype);
    return {output, builder.scratch<char>(bytes), results, width};
}

void join_carries(Builder &builder, const MergePath &path, const PathOutput &output,
                  gpureduce_dtype dtype)
{
    unsigned log_slots = log2_up(min(output.width, kMaxSlots));
    uint64_t bands = divide_up(output.width, 1U << log_slots);
    Grid grid{divide_up(path.pieces(), kThreads >> log_slots) * bands, kThreads,
              uint64_t{2} * path.pieces() * output.width * counted_bytes(output.output, dtype)};
    with_operator(output.output, dtype, [&](auto op) {
        builder.launch(join_kernel<decltype(op)>, grid,
                       {path, output, path.pieces(), uint32_t(bands), log_slots});
    });
}

} // namespace gr
