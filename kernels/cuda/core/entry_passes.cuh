// Work that is a series of passes over a job's entries, with a thread for each entry. A pass sees
// all that earlier passes wrote. A short job runs the whole series in one block, with a barrier
// after each pass, and a longer one has a launch for each.
//
// A pass is a type with a static run(context, args, entry), or it is RankMarks. All the passes of a
// series share their arguments, which have the member `entries`.
#pragma once

#include "kernels/cuda/core/flat_scan.cuh"

namespace gr {

constexpr unsigned kOneBlockEntries = 1024;

// Two counts, which are summed together as one i64.
struct alignas(int64_t) Tally {
    uint32_t first, second;
};

// The pass that sets args.ranks[e] to the sum of args.marks before e, for every e up to and
// including `entries`. This numbers the marked entries in their order, which atomics would not.
struct RankMarks;

__device__ inline void rank_in_block(const Tally *marks, Tally *ranks, uint32_t entries)
{
    __shared__ int64_t warp_sums[kOneBlockEntries / kWarp];
    int64_t mark = threadIdx.x < entries ? same_bits<int64_t>(marks[threadIdx.x]) : 0;
    int64_t total;
    int64_t rank = block_exclusive_sum(mark, warp_sums, total);
    if (threadIdx.x < entries)
        ranks[threadIdx.x] = same_bits<Tally>(rank);
    if (threadIdx.x == 0)
        ranks[entries] = same_bits<Tally>(total);
}

template <class Pass, class Args>
__device__ __forceinline__ void run_pass(const LaunchContext &context, const Args &args)
{
    if constexpr (std::is_same_v<Pass, RankMarks>)
        rank_in_block(args.marks, args.ranks, args.entries);
    else if (thread_number(context) < args.entries)
        Pass::run(context, args, uint32_t(thread_number(context)));
}

template <class Args, class First, class... Rest>
__global__ void __launch_bounds__(kOneBlockEntries)
    passes_kernel(LaunchContext context, const __grid_constant__ Args args)
{
    if (!begin_kernel(context, args))
        return;
    run_pass<First>(context, args);
    ((__syncthreads(), run_pass<Rest>(context, args)), ...);
}

// The cost is that of a pass which updates a hash table far larger than the L2 cache.
inline Grid pass_grid(uint32_t entries, unsigned threads)
{
    return {divide_up(entries, threads), threads, uint64_t{256} * entries};
}

template <class Pass, class Args>
void launch_pass(Builder &builder, const Args &args)
{
    if constexpr (std::is_same_v<Pass, RankMarks>)
        running_total(builder, {args.ranks, GPUREDUCE_I64, false},
                      {args.marks, GPUREDUCE_I64, false}, args.entries);
    else
        builder.launch(passes_kernel<Args, Pass>, pass_grid(args.entries, 256), args);
}

template <class... Passes, class Args>
void run_passes(Builder &builder, const Args &args)
{
    if (sizeof...(Passes) == 1 || args.entries > kOneBlockEntries)
        (launch_pass<Passes>(builder, args), ...);
    else if (args.entries)
        builder.launch(passes_kernel<Args, Passes...>,
                       pass_grid(args.entries, round_up(args.entries, kWarp)), args);
}

} // namespace gr
