// The last step of a scatter sum in bins: each bin is summed in shared memory.
#include "kernels/cuda/scatter/partitioned.cuh"
#include "kernels/cuda/scatter/window.cuh"

namespace gr::bins {
namespace {

// Adds `count` packets from `first`, all of one bin, to the sums.
template <int W>
__device__ __forceinline__ void sum_run(const Frame &frame, const BinArgs &args, Window<W> &window,
                                        uint32_t bin, uint32_t first, uint32_t count)
{
    constexpr int U = 2;
    constexpr unsigned K = Packet<W>::kSize;
    const auto *packets = reinterpret_cast<const Packet<W> *>(args.packets) + first;
    uint32_t sampled = threadIdx.x * most(1U, count / kWindowThreads);
    window.open(sampled < count ? packets[sampled].rows[0] : kNoRow);

    const auto *words = reinterpret_cast<const uint32_t *>(packets + threadIdx.x);
    Pack<uint32_t, 4> halves[U][2];
    auto draw = [&](int u, int left) {
#pragma unroll
        for (int half = 0; half < 2; half++)
            halves[u][half] = load_if<uint32_t, 4>(int(u * kWindowThreads) < left,
                                                   words + u * kWindowThreads * 8 + half * 4);
    };
    int left = int(count - threadIdx.x);
#pragma unroll
    for (int u = 0; u < U; u++)
        draw(u, left);
#pragma unroll 1
    for (; left > 0; left -= U * kWindowThreads) {
        words += U * kWindowThreads * 8;
#pragma unroll
        for (int u = 0; u < U; u++) {
            Packet<W> packet;
            memcpy(&packet, halves[u], sizeof packet);
            draw(u, left - U * kWindowThreads);
#pragma unroll
            for (unsigned i = 0; i < K; i++)
                if (int(u * kWindowThreads) < left && packet.rows[i] != Packet<W>::kVacant)
                    window.add(packet.rows[i], packet.values[i]);
        }
    }

    window.close([&](unsigned cell, const float(&sums)[4]) {
        unsigned band = cell / (kBand * W);
        uint32_t at = (band * args.bins + bin - band) * (kBand * W) + cell;
        uint32_t end = args.groups * W;
        if (at + 4 <= end)
            return add_pack_in_global(frame, reinterpret_cast<uintptr_t>(args.sums) % 16 == 0,
                                      args.sums + at, sums);
#pragma unroll
        for (unsigned j = 0; j < 4; j++)
            if (at + j < end)
                add_in_global(args.sums + at + j, sums[j]);
    });
}

// Blocks take equal shares of the packets, bin after bin.
template <int W>
__global__ void __launch_bounds__(kWindowThreads)
    sum_bins_kernel(Frame frame, const __grid_constant__ BinArgs args)
{
    static_assert(kWindowThreads == kMostBins);
    extern __shared__ uint4 shared[];
    __shared__ uint64_t warp_sums[kWindowThreads / kWarp];
    __shared__ struct {
        uint32_t bin, first, count;
    } run;
    if (!enter(frame, args) || !args.verdict().is_for_bins())
        return;

    // A thread stands for a bin. One sum finds its room and, in the upper half, its packets.
    uint32_t room = args.packets_in<W>(threadIdx.x);
    uint32_t count = least(room, args.ledger->dealt[threadIdx.x]);
    uint64_t all = 0;
    uint64_t before = block_exclusive_sum(uint64_t{count} << 32 | room, warp_sums, all);
    auto begin = uint32_t(before >> 32);
    uint32_t share = uint32_t(all >> 32) / args.summing_blocks + 1;
    uint32_t next = block_number(frame) * share;
    uint32_t end = least(next + share, uint32_t(all >> 32));

    Window<W> window(shared, args.cells);
    while (next < end) {
        if (next - begin < count)
            run = {threadIdx.x, uint32_t(before) + next - begin, least(begin + count, end) - next};
        __syncthreads();
        auto own = run;
        sum_run(frame, args, window, own.bin, own.first, own.count);
        next += own.count;
    }
}

} // namespace

template <int W>
void sum_dealt(Builder &builder, BinArgs args)
{
    constexpr uint64_t kWave = 132, kMostValues = 1 << 20; // a block then takes 0.5 ms (H100)
    args.summing_blocks = uint32_t(blocks_for(args.entries, kWave, kMostValues / W));
    builder.launch(sum_bins_kernel<W>,
                   {args.summing_blocks, kWindowThreads,
                    args.entries / Packet<W>::kSize * sizeof(Packet<W>), window_bytes(args.cells)},
                   args);
}

template void sum_dealt<1>(Builder &, BinArgs);
template void sum_dealt<2>(Builder &, BinArgs);
template void sum_dealt<3>(Builder &, BinArgs);

} // namespace gr::bins
