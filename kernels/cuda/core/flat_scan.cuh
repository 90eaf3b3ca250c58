// The running sum of a flat array, and the part of that in which one block sums one tile in
// registers.
//
// Each warp holds a contiguous chunk of the tile, as `kPacks` rows with one pack for each lane.
// Loads and stores are therefore coalesced without a pass through shared memory.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

constexpr unsigned kScanThreads = 256, kScanWarps = kScanThreads / kWarp;
constexpr int kScanFewItems = 16; // for each thread of a small tile

struct ScanArgs {
    Values x, out;
    uint64_t count;
    uint64_t readable; // Elements from this one on are not read, and count as zero.
    bool exclusive;
    bool reads_packs, writes_packs; // Whether x, and out, are aligned for vector accesses.
};

inline ScanArgs flat_scan_args(const Values &x, const Values &out, uint64_t count, bool exclusive)
{
    return {x, out, count, count, exclusive, x.allows_packs(16), out.allows_packs(16)};
}

// The 16 bytes that begin `skew` bytes into `low`, which `high` follows.
__device__ inline uint4 bytes_from(uint4 low, uint4 high, unsigned skew)
{
    uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (unsigned step = 2; step; step /= 2)
#pragma unroll
        for (unsigned i = 0; i < 4 + step; i++)
            words[i] = skew & 4 * step ? words[i + step] : words[i];
    auto word = [&](int i) { return __funnelshift_r(words[i], words[i + 1], 8 * skew); };
    return {word(0), word(1), word(2), word(3)};
}

// Each thread has kItems elements, in packs of kWidth.
template <class A, int kItems, int kWidth = 16 / sizeof(A)>
struct ScanTile {
    static constexpr int kPacks = kItems / kWidth;
    static constexpr unsigned kSize = kScanThreads * kItems;

    const ScanArgs &args;
    uint64_t begin;
    A v[kPacks][kWidth];
    A before[kPacks]; // The sum of what comes before each pack in the warp's chunk.

    __device__ ScanTile(const ScanArgs &scan, uint64_t tile) : args(scan), begin(tile * kSize) {}

    static __device__ unsigned within(int u, int j)
    {
        return ((threadIdx.x / kWarp * kPacks + u) * kWarp + lane_number()) * kWidth + j;
    }

    // Runs `access`, a load or a store, on the tile's elements below `end`.
    template <class Access>
    __device__ __forceinline__ void transfer(uint64_t end, bool packed, Access access)
    {
        unsigned left = unsigned(min<uint64_t>(end - min(begin, end), kSize));
        auto has = [=](int u, int j) { return within(u, j) < left; };
        auto at = [&](int u, int j) { return begin + within(0, 0) + (u * kWarp * kWidth + j); };
        if (packed && left == kSize)
            access(true, at, Always{});
        else
            access(packed && left % kWidth == 0, at, has);
    }

    // Loads each pack of an unaligned x of a 16-bit type from the two aligned packs that it spans.
    __device__ __forceinline__ void load_straddling()
    {
        auto read = [&](auto *x) {
            using T = std::remove_pointer_t<decltype(x)>;
            auto address = reinterpret_cast<uintptr_t>(x + begin + within(0, 0));
            unsigned skew = address % sizeof(uint4);
            const auto *aligned = reinterpret_cast<const uint4 *>(address - skew);
#pragma unroll
            for (int u = 0; u < kPacks; u++) {
                auto pack = same_bits<Pack<T, kWidth>>(
                    bytes_from(aligned[u * kWarp], aligned[u * kWarp + 1], skew));
#pragma unroll
                for (int j = 0; j < kWidth; j++)
                    v[u][j] = convert<A>(pack.at[j]);
            }
        };
        DtypeSet<GPUREDUCE_F16, GPUREDUCE_BF16>::with_pointer(args.x, read);
    }

    __device__ __forceinline__ void load_tile()
    {
        if constexpr (kWidth * sizeof(A) > sizeof(uint4))
            if (!args.reads_packs && begin && begin + kSize + kWidth <= args.readable)
                return load_straddling();
        transfer(args.readable, args.reads_packs,
                 [&](bool packed, auto at, auto has) { load(args.x, packed, at, has, v); });
    }

    // Loads the warp's chunk, fills `before`, and returns the sum of the whole chunk.
    __device__ __forceinline__ A scan_warp()
    {
        load_tile();
        A warp = 0;
#pragma unroll
        for (int u = 0; u < kPacks; u++) {
            A lane = v[u][0];
#pragma unroll
            for (int j = 1; j < kWidth; j++)
                lane = plus(lane, v[u][j]);
            lane = warp_inclusive_scan(lane, plus<A>);
            A earlier = shuffle_up(lane, 1);
            before[u] = lane_number() ? plus(warp, earlier) : warp;
            warp = plus(warp, shuffle_from(lane, kWarp - 1));
        }
        return warp;
    }

    // Returns the sum of the tile's earlier warps, and sets `tile` to that of the whole tile.
    // `shared` has one element for each warp.
    __device__ __forceinline__ A scan_block(A *shared, A &tile)
    {
        A own = scan_warp();
        if (lane_number() == 0)
            shared[threadIdx.x / kWarp] = own;
        __syncthreads();
        A earlier = tile = 0;
#pragma unroll
        for (unsigned warp = 0; warp < kScanWarps; warp++) {
            if (warp == threadIdx.x / kWarp)
                earlier = tile;
            tile = plus(tile, shared[warp]);
        }
        return earlier;
    }

    // Stores the thread's results, given the sum of everything before its warp.
    __device__ __forceinline__ void finish(A carry)
    {
#pragma unroll
        for (int u = 0; u < kPacks; u++) {
            A running = plus(carry, before[u]);
#pragma unroll
            for (int j = 0; j < kWidth; j++) {
                A earlier = running;
                running = plus(earlier, v[u][j]);
                v[u][j] = args.exclusive ? earlier : running;
            }
        }
        // Large tiles are used only for outputs that exceed the L2 cache. Their stores are
        // streamed, so that they do not evict the prefetched input.
        transfer(args.count, args.writes_packs, [&](bool packed, auto at, auto has) {
            store<(kItems > kScanFewItems)>(args.out, packed, at, has, v);
        });
    }
};

void sum_flat(Builder &builder, const ScanArgs &args);

// Writes out[i] = in[0] + ... + in[i - 1] as i64, for each i from 0 to `count` inclusive.
void running_total(Builder &builder, const Values &out, const Values &in, uint64_t count);

} // namespace gr
