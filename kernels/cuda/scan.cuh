// One block scans a tile of a flat array, in registers.
//
// A warp holds a contiguous stretch, as `kPacks` rows of one pack a lane, so loads and stores are
// coalesced without a pass through shared memory.
#pragma once

#include "kernels/cuda/builder.cuh"

namespace gr {

constexpr unsigned kScanThreads = 256, kScanWarps = kScanThreads / kWarp;
constexpr int kScanWidth = 4;

// What a stretch passes on to the elements after it.
template <class Op>
struct Carry {
    typename Op::Acc acc;
    uint32_t restarts; // a run begins within the stretch, so nothing from before gets past it

    static __device__ Carry none() { return {Op::identity(), 0}; }
    static __device__ Carry then(Carry a, Carry b)
    {
        return {b.restarts ? b.acc : Op::combine(a.acc, b.acc), a.restarts | b.restarts};
    }
};

struct ScanArgs {
    Values x, out;
    Rule rule;
    uint64_t count;
    uint64_t readable;    // elements from here on count as zero
    uint64_t period;      // a run begins at each multiple
    const uint8_t *heads; // and where this is set, counted within the period; or null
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
    uint64_t reached = 0; // a bit for each element that the carry into its warp reaches

    __device__ ScanTile(const ScanArgs &scan, uint64_t tile) : args(scan), begin(tile * kSize) {}

    static __device__ unsigned within(int u, int j)
    {
        return ((threadIdx.x / kWarp * kPacks + u) * kWarp + lane_number()) * kScanWidth + j;
    }

    // Runs `access`, a load or a store, on the tile's elements below `end`.
    template <class Access>
    __device__ __forceinline__ void transfer(uint64_t end, Access access)
    {
        unsigned left = unsigned(least<uint64_t>(end - least(begin, end), kSize));
        auto has = [=](int u, int j) { return within(u, j) < left; };
        if (kRestarts && args.reverse)
            access(
                false, [&](int u, int j) { return args.count - 1 - begin - within(u, j); }, has);
        else
            access(
                args.packed && left % kScanWidth == 0,
                [&](int u, int j) { return begin + within(u, j); }, has);
    }

    __device__ unsigned heads_of(int u) const
    {
        unsigned heads = 0;
        uint64_t phase = begin + within(u, 0);
        if (phase >= args.period)
            phase %= args.period;
#pragma unroll
        for (int j = 0; j < kScanWidth; j++) {
            heads |= unsigned{phase == 0 || (args.heads && args.heads[phase])} << j;
            phase = phase + 1 == args.period ? 0 : phase + 1;
        }
        return heads;
    }

    // Loads the warp's stretch, scans it as if nothing came before, and returns its carry.
    __device__ __forceinline__ Carry<Op> scan_warp()
    {
        using C = Carry<Op>;
        transfer(args.readable,
                 [&](bool packed, auto at, auto has) { load(args.x, packed, at, has, v); });
        C warp = C::none();
#pragma unroll
        for (int u = 0; u < kPacks; u++) {
            unsigned heads = kRestarts ? heads_of(u) : 0;
            C lane = C::none();
#pragma unroll
            for (int j = 0; j < kScanWidth; j++) {
                v[u][j] = Op::lift(args.rule, v[u][j], 0);
                lane = j ? C::then(lane, {v[u][j], heads >> j & 1}) : C{v[u][j], heads & 1};
            }
            C before;
            if constexpr (kRestarts) {
                lane = warp_inclusive_scan(lane, C::then);
                before = from_below(lane, 1);
                lane = from_lane(lane, kWarp - 1);
            } else {
                lane.acc = warp_inclusive_scan(lane.acc, Op::combine);
                before = {from_below(lane.acc, 1), 0};
                lane.acc = from_lane(lane.acc, kWarp - 1);
            }
            C running = lane_number() ? C::then(warp, before) : warp;
            warp = C::then(warp, lane);
#pragma unroll
            for (int j = 0; j < kScanWidth; j++) {
                if (heads >> j & 1)
                    running = {Op::identity(), 1};
                A next = Op::combine(running.acc, v[u][j]);
                v[u][j] = args.exclusive ? running.acc : next;
                running.acc = next;
                reached |= uint64_t{!running.restarts} << (u * kScanWidth + j);
            }
        }
        return warp;
    }

    // The carry from the tile's earlier warps, and that of the whole tile.
    __device__ __forceinline__ Carry<Op> scan_block(Carry<Op> *shared, Carry<Op> &tile)
    {
        Carry<Op> own = scan_warp();
        if (lane_number() == 0)
            shared[threadIdx.x / kWarp] = own;
        __syncthreads();
        Carry<Op> before = tile = Carry<Op>::none();
#pragma unroll
        for (unsigned warp = 0; warp < kScanWarps; warp++) {
            if (warp == threadIdx.x / kWarp)
                before = tile;
            tile = Carry<Op>::then(tile, {shared[warp].acc, kRestarts ? shared[warp].restarts : 0});
        }
        return before;
    }

    __device__ __forceinline__ void finish(A carry)
    {
#pragma unroll
        for (int i = 0; i < kPacks * kScanWidth; i++) {
            A &value = v[i / kScanWidth][i % kScanWidth];
            if (!kRestarts || (reached >> i & 1))
                value = Op::combine(carry, value);
            value = Op::value_of(args.rule, value);
        }
        transfer(args.count,
                 [&](bool packed, auto at, auto has) { store(args.out, packed, at, has, v); });
    }
};

// For the job as a flat scan without offsets or lengths.
ScanArgs scan_args(const Job &job);

// Scans each column of `args.count` rows. `period` and `readable` are not used.
void scan_columns(Builder &builder, const ScanArgs &args, uint64_t cols);

} // namespace gr
