// Scanning a flat array, and the part of that in which one block scans one tile in registers.
//
// Each warp holds a contiguous chunk of the tile, as `kPacks` rows with one pack for each lane.
// Loads and stores are therefore coalesced without a pass through shared memory. A scan may be
// segmented into runs, and starts again from the identity at the head of each.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

constexpr unsigned kScanThreads = 256, kScanWarps = kScanThreads / kWarp;
constexpr int kScanWidth = 4;

// What a range of elements passes on to the elements after it.
template <class Op>
struct Carry {
    typename Op::Acc acc;
    // A run begins within the range, so earlier elements do not affect later ones.
    uint32_t restarts;

    static __device__ Carry none() { return {Op::identity(), 0}; }
    // The carry of range `a` followed by range `b`.
    static __device__ Carry then(Carry a, Carry b)
    {
        return {b.restarts ? b.acc : Op::combine(a.acc, b.acc), a.restarts | b.restarts};
    }
};

struct ScanArgs {
    Values x, out;
    OpParams params;
    uint64_t count;
    uint64_t readable; // Elements from this one on are not read, and count as zero.
    uint64_t period;   // A run begins at each multiple of this.
    // If not null, a run also begins at each element i for which heads[i % period] is set.
    const uint8_t *heads;
    bool exclusive, reverse, packed;
};

template <class Op, int kPacks, bool kRestarts>
struct ScanTile {
    using A = typename Op::Value;
    static constexpr unsigned kSize = kScanThreads * kPacks * kScanWidth;
    static_assert(kPacks * kScanWidth <= 64);

    const ScanArgs &args;
    uint64_t begin;
    A v[kPacks][kScanWidth];
    Carry<Op> before[kPacks]; // The carry into each pack from earlier in the warp's chunk.
    uint64_t heads = 0;       // One bit for each of the thread's elements, set if it begins a run.

    __device__ ScanTile(const ScanArgs &scan, uint64_t tile) : args(scan), begin(tile * kSize) {}

    static __device__ unsigned within(int u, int j)
    {
        return ((threadIdx.x / kWarp * kPacks + u) * kWarp + lane_number()) * kScanWidth + j;
    }

    // Runs `access`, a load or a store, on the tile's elements below `end`.
    template <class Access>
    __device__ __forceinline__ void transfer(uint64_t end, Access access)
    {
        unsigned left = unsigned(min<uint64_t>(end - min(begin, end), kSize));
        auto has = [=](int u, int j) { return within(u, j) < left; };
        auto at = [&](int u, int j) { return begin + within(0, 0) + (u * kWarp * kScanWidth + j); };
        if (kRestarts && args.reverse)
            access(
                false, [&](int u, int j) { return args.count - 1 - begin - within(u, j); }, has);
        else if (args.packed && left == kSize)
            access(true, at, Always{});
        else
            access(args.packed && left % kScanWidth == 0, at, has);
    }

    __device__ unsigned heads_of(int u) const
    {
        unsigned bits = 0;
        uint64_t phase = begin + within(u, 0);
        if (phase >= args.period)
            phase %= args.period;
#pragma unroll
        for (int j = 0; j < kScanWidth; j++) {
            bits |= unsigned{phase == 0 || (args.heads && args.heads[phase])} << j;
            phase = phase + 1 == args.period ? 0 : phase + 1;
        }
        return bits;
    }

    __device__ Carry<Op> element(int u, int j) const
    {
        return {Op::lift(args.params, v[u][j], 0), uint32_t(heads >> (u * kScanWidth + j) & 1)};
    }

    // Loads the warp's chunk, fills `before`, and returns the carry of the whole chunk.
    __device__ __forceinline__ Carry<Op> scan_warp()
    {
        using C = Carry<Op>;
        transfer(args.readable,
                 [&](bool packed, auto at, auto has) { load(args.x, packed, at, has, v); });
        C warp = C::none();
#pragma unroll
        for (int u = 0; u < kPacks; u++) {
            if (kRestarts)
                heads |= uint64_t{heads_of(u)} << u * kScanWidth;
            C lane = element(u, 0);
#pragma unroll
            for (int j = 1; j < kScanWidth; j++)
                lane = C::then(lane, element(u, j));
            C earlier;
            if constexpr (kRestarts) {
                lane = warp_inclusive_scan(lane, C::then);
                earlier = shuffle_up(lane, 1);
                lane = shuffle_from(lane, kWarp - 1);
            } else {
                lane.acc = warp_inclusive_scan(lane.acc, Op::combine);
                earlier = {shuffle_up(lane.acc, 1), 0};
                lane.acc = shuffle_from(lane.acc, kWarp - 1);
            }
            before[u] = lane_number() ? C::then(warp, earlier) : warp;
            warp = C::then(warp, lane);
        }
        return warp;
    }

    // Returns the carry from the tile's earlier warps, and sets `tile` to that of the whole tile.
    // `shared` has one element for each warp.
    __device__ __forceinline__ Carry<Op> scan_block(Carry<Op> *shared, Carry<Op> &tile)
    {
        Carry<Op> own = scan_warp();
        if (lane_number() == 0)
            shared[threadIdx.x / kWarp] = own;
        __syncthreads();
        Carry<Op> earlier = tile = Carry<Op>::none();
#pragma unroll
        for (unsigned warp = 0; warp < kScanWarps; warp++) {
            if (warp == threadIdx.x / kWarp)
                earlier = tile;
            tile = Carry<Op>::then(tile, {shared[warp].acc, kRestarts ? shared[warp].restarts : 0});
        }
        return earlier;
    }

    // Stores the thread's results, given the carry from everything before its warp.
    __device__ __forceinline__ void finish(A carry)
    {
#pragma unroll
        for (int u = 0; u < kPacks; u++) {
            A running = Carry<Op>::then({carry, 0}, before[u]).acc;
#pragma unroll
            for (int j = 0; j < kScanWidth; j++) {
                Carry<Op> own = element(u, j);
                A earlier = own.restarts ? Op::identity() : running;
                running = Op::combine(earlier, own.acc);
                v[u][j] = Op::value_of(args.params, args.exclusive ? earlier : running);
            }
        }
        // Large tiles are used only for outputs that exceed the L2 cache. Their stores are
        // streamed, so that they do not evict the prefetched input.
        transfer(args.count, [&](bool packed, auto at, auto has) {
            store<(kPacks > 4)>(args.out, packed, at, has, v);
        });
    }
};

// Scans `args.count` elements. `restarts` says that `args.heads` or `args.period` divides them into
// more than one run.
void scan_flat(Builder &builder, const ScanArgs &args, bool restarts);

// Writes out[i] = in[0] + ... + in[i - 1] as i64, for each i from 0 to `count` inclusive.
void running_total(Builder &builder, const Values &out, const Values &in, uint64_t count);

} // namespace gr
