// The last step of the partitioned scatter sum, in which blocks sum each partition in shared memory
// and add the results to the output.
#include "kernels/cuda/scatter/partitioned_sum.cuh"

#include "kernels/cuda/scatter/window.cuh"

namespace gr::partitioned {
namespace {

// Adds `count` packets of one partition, starting at packet `first`, to the sums.
template <int W>
__device__ __forceinline__ void sum_run(const LaunchContext &context, const PartitionedArgs &args,
                                        Window<W> &window, uint32_t partition, uint32_t first,
                                        uint32_t count)
{
    constexpr int U = 2;
    constexpr unsigned K = Packet<W>::kSize;
    const auto *packets = reinterpret_cast<const Packet<W> *>(args.packets) + first;
    uint32_t sampled = threadIdx.x * max(1U, count / kWindowThreads);
    window.open(sampled < count ? packets[sampled].rows[0] : kNoGroup);

    const auto *words = reinterpret_cast<const uint32_t *>(packets + threadIdx.x);
    Pack<uint32_t, 4> halves[U][2];
    auto fetch = [&](int u, int left) {
#pragma unroll
        for (int half = 0; half < 2; half++)
            halves[u][half] = load_if<uint32_t, 4>(int(u * kWindowThreads) < left,
                                                   words + u * kWindowThreads * 8 + half * 4);
    };
    int left = int(count - threadIdx.x);
#pragma unroll
    for (int u = 0; u < U; u++)
        fetch(u, left);
#pragma unroll 1
    for (; left > 0; left -= U * kWindowThreads) {
        words += U * kWindowThreads * 8;
#pragma unroll
        for (int u = 0; u < U; u++) {
            Packet<W> packet;
            memcpy(&packet, halves[u], sizeof packet);
            fetch(u, left - U * kWindowThreads);
#pragma unroll
            for (unsigned i = 0; i < K; i++)
                if (int(u * kWindowThreads) < left && packet.rows[i] != Packet<W>::kEmpty)
                    window.add(packet.rows[i], packet.values[i]);
        }
    }

    window.close([&](unsigned cell, const float(&sums)[4]) {
        unsigned stripe = cell / (kStripeRows * W);
        uint32_t at = (stripe * args.partitions + partition - stripe) * (kStripeRows * W) + cell;
        uint32_t end = args.groups * W;
        if (at + 4 <= end)
            return add_pack_in_global(context, reinterpret_cast<uintptr_t>(args.sums) % 16 == 0,
                                      args.sums + at, sums);
#pragma unroll
        for (unsigned j = 0; j < 4; j++)
            if (at + j < end)
                add_in_global(args.sums + at + j, sums[j]);
    });
}

// The packets of all partitions are divided evenly among the blocks, so a block may sum several
// small partitions or a part of a large one.
template <int W>
__global__ void __launch_bounds__(kWindowThreads)
    sum_partitions_kernel(LaunchContext context, const __grid_constant__ PartitionedArgs args)
{
    static_assert(kWindowThreads == kMaxPartitions);
    extern __shared__ uint4 shared[];
    __shared__ uint64_t warp_sums[kWindowThreads / kWarp];
    __shared__ struct {
        uint32_t partition, first, count;
    } run;
    if (!begin_kernel(context, args) || !args.choice().chooses_partitions())
        return;

    // Each thread stands for one partition. One prefix sum finds where that partition's space
    // begins, in its lower half, and how many packets the earlier partitions hold, in its upper
    // half.
    uint32_t capacity = args.packets_in<W>(threadIdx.x);
    uint32_t count = min(capacity, args.counters->written[threadIdx.x]);
    uint64_t all = 0;
    uint64_t before = block_exclusive_sum(uint64_t{count} << 32 | capacity, warp_sums, all);
    auto begin = uint32_t(before >> 32);
    uint32_t share = uint32_t(all >> 32) / args.summing_blocks + 1;
    uint32_t next = block_number(context) * share;
    uint32_t end = min(next + share, uint32_t(all >> 32));

    Window<W> window(shared, args.cells);
    while (next < end) {
        if (next - begin < count)
            run = {threadIdx.x, uint32_t(before) + next - begin, min(begin + count, end) - next};
        __syncthreads();
        auto own = run;
        sum_run(context, args, window, own.partition, own.first, own.count);
        next += own.count;
    }
}

} // namespace

template <int W>
void sum_partitions(Builder &builder, PartitionedArgs args)
{
    args.summing_blocks = uint32_t(blocks_in_waves(args.entries, builder.card().sm_count,
                                                   tuning::kPartitionedMaxBlockValues / W));
    builder.launch(sum_partitions_kernel<W>,
                   {args.summing_blocks, kWindowThreads,
                    args.entries / Packet<W>::kSize * sizeof(Packet<W>), window_bytes(args.cells)},
                   args);
}

template void sum_partitions<1>(Builder &, PartitionedArgs);
template void sum_partitions<2>(Builder &, PartitionedArgs);
template void sum_partitions<3>(Builder &, PartitionedArgs);

} // namespace gr::partitioned
