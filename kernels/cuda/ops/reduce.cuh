// The device functions with which one block reduces a range of a flat array. The daemon's mailbox
// kernel uses them too.
#pragma once

#include "kernels/cuda/core/operators.cuh"

namespace gr {

constexpr unsigned kReduceThreads = 256;

template <class Op>
constexpr int kReduceWidth = 16 / sizeof(typename Op::Value);
constexpr int kReduceBatch = 4;
template <class Op>
constexpr unsigned kReduceTile = kReduceThreads *kReduceBatch *kReduceWidth<Op>;

// Returns, in thread 0, the combination of every thread's `acc`. `shared` has one element for each
// warp, and may be reused after the caller's next barrier.
template <class Op>
__device__ __forceinline__ typename Op::Acc combine_block(typename Op::Acc acc,
                                                          typename Op::Acc *shared)
{
    constexpr unsigned kWarps = kReduceThreads / kWarp;
#pragma unroll
    for (unsigned step = kWarp / 2; step; step /= 2)
        acc = Op::combine(acc, shuffle_down(acc, step));
    if (lane_number() == 0)
        shared[threadIdx.x / kWarp] = acc;
    __syncthreads();
    if (threadIdx.x == 0)
#pragma unroll
        for (unsigned warp = 1; warp < kWarps; warp++)
            acc = Op::combine(acc, shared[warp]);
    return acc;
}

// Folds into `acc` one thread's share of the tiles that start at `begin`, `begin + step`, and so on
// below `end`.
template <class Op>
__device__ __forceinline__ typename Op::Acc
fold_tiles(const OpParams &params, const Values &x, bool packed, uint64_t begin, uint64_t end,
           uint64_t step = kReduceTile<Op>, typename Op::Acc acc = Op::identity())
{
    constexpr int V = kReduceWidth<Op>;
    auto within = [](int u, int j) { return (u * kReduceThreads + threadIdx.x) * V + j; };
    auto at = [&](int u, int j) { return begin + threadIdx.x * V + (u * kReduceThreads * V + j); };
    auto add_tile = [&](bool in_packs, auto has) {
        typename Op::Value v[kReduceBatch][V];
        load(x, in_packs, at, has, v);
        typename Op::Acc tile = Op::identity();
#pragma unroll
        for (int u = 0; u < kReduceBatch; u++) {
            typename Op::Acc pack = Op::lift(params, v[u][0], at(u, 0));
#pragma unroll
            for (int j = 1; j < V; j++)
                if (has(u, j))
                    pack = Op::combine(pack, Op::lift(params, v[u][j], at(u, j)));
            if (has(u, 0))
                tile = Op::combine(tile, pack);
        }
        acc = Op::combine(acc, tile);
    };

    for (; packed && begin + kReduceTile<Op> <= end; begin += step)
        add_tile(true, Always{});
    // Where a tile has 16-bit elements, testing each one's position would slow an unaligned x.
    if constexpr (kIsVectorised<Op> && V == 4)
        for (; begin + kReduceTile<Op> <= end; begin += step)
            add_tile(false, Always{});
    for (; begin < end; begin += step) {
        unsigned left = unsigned(min<uint64_t>(end - begin, kReduceTile<Op>));
        add_tile(packed && left % V == 0, [&](int u, int j) { return within(u, j) < left; });
    }
    return acc;
}

} // namespace gr
