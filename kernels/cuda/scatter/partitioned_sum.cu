// The last step of the partitioned scatter sum, in which blocks sum each partition in shared memory
// and add the results to the output.
#include "kernels/cuda/scatter/partitioned_sum.cuh"

#include "kernels/cuda/scatter/window.cuh"

namespace gr::partitioned {
namespace {

// Adds `count` packets of one partition, starting at packet `first`, to the sums.
template <class T, int W>
__device__ __forceinline__ void sum_run(const LaunchContext &context, const PartitionedArgs &args,
                                        Window<SumOf<T>, W> &window, uint32_t partition,
                                        uint32_t first, uint32_t count)
{
    using A = SumOf<T>;
    constexpr int U = 2;
    constexpr unsigned K = Packet<T, W>::kSize;
    const auto *packets = reinterpret_cast<const Packet<T, W> *>(args.packets) + first;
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
            Packet<T, W> packet;
            memcpy(&packet, halves[u], sizeof packet);
            fetch(u, left - U * kWindowThreads);
#pragma unroll
            for (unsigned i = 0; i < K; i++)
                if (int(u * kWindowThreads) < left && packet.rows[i] != Packet<T, W>::kEmpty)
                    window.add(packet.rows[i], packet.values[i]);
        }
    }

    auto *out = static_cast<A *>(args.sums);
    constexpr unsigned V = Window<SumOf<T>, W>::kEmitted;
    window.close([&](unsigned cell, const A(&sums)[V]) {
        unsigned stripe = cell / (kStripeRows * W);
        uint32_t at = (stripe * args.partitions + partition - stripe) * (kStripeRows * W) + cell;
        uint32_t end = args.groups * W;
        if (at + V <= end)
            return add_pack_in_global(context, args.has_packed_sums(), out + at, sums);
#pragma unroll
        for (unsigned j = 0; j < V; j++)
            if (at + j < end)
                add_in_global(out + at + j, sums[j]);
    });
}

// The packets of all partitions are divided evenly among the blocks, so a block may sum several
// small partitions or a part of a large one.
template <class T, int W>
__global__ void __launch_bounds__(kWindowThreads)
    sum_partitions_kernel(LaunchContext context, const __grid_constant__ PartitionedArgs args)
{
    static_assert(kWindowThreads == kMaxPartitions);
    extern __shared__ uint4 shared[];
    __shared__ uint64_t warp_sums[kWindowThreads / kWarp];
    __shared__ struct {
        uint32_t partition, first, count;
    } run;
    if (!begin_kernel(context, args) || !args.is_chosen())
        return;

    // Each thread stands for one partition. One prefix sum finds where that partition's space
    // begins, in its lower half, and how many packets the earlier partitions hold, in its upper
    // half.
    uint32_t capacity = args.packets_in<T, W>(threadIdx.x);
    uint32_t count = min(capacity, args.counters->written[threadIdx.x]);
    uint64_t all = 0;
    uint64_t before = block_exclusive_sum(uint64_t{count} << 32 | capacity, warp_sums, all);
    auto begin = uint32_t(before >> 32);
    uint32_t share = uint32_t(all >> 32) / args.summing_blocks + 1;
    uint32_t next = block_number(context) * share;
    uint32_t end = min(next + share, uint32_t(all >> 32));

    Window<SumOf<T>, W> window(shared, args.cells);
    while (next < end) {
        if (next - begin < count)
            run = {threadIdx.x, uint32_t(before) + next - begin, min(begin + count, end) - next};
        __syncthreads();
        auto own = run;
        sum_run<T>(context, args, window, own.partition, own.first, own.count);
        next += own.count;
    }
}

} // namespace

template <class T, int W>
void sum_partitions(Builder &builder, PartitionedArgs args)
{
    args.summing_blocks = uint32_t(blocks_in_waves(args.entries, builder.card().sm_count,
                                                   tuning::kPartitionedMaxBlockValues / W));
    builder.launch(sum_partitions_kernel<T, W>,
                   {args.summing_blocks, kWindowThreads,
                    args.entries / Packet<T, W>::kSize * sizeof(Packet<T, W>),
                    window_bytes<SumOf<T>>(args.cells)},
                   args);
}

template void sum_partitions<float, 1>(Builder &, PartitionedArgs);
template void sum_partitions<float, 2>(Builder &, PartitionedArgs);
template void sum_partitions<float, 3>(Builder &, PartitionedArgs);
template void sum_partitions<double, 1>(Builder &, PartitionedArgs);
template void sum_partitions<int32_t, 1>(Builder &, PartitionedArgs);
template void sum_partitions<int64_t, 1>(Builder &, PartitionedArgs);

} // namespace gr::partitioned
