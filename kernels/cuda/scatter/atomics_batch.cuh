// How the threads of a scatter sum by atomics read their entries.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"
#include "kernels/cuda/scatter/shared_cache.cuh"
#include "kernels/cuda/segment/fold.cuh"

namespace gr {

struct AtomicArgs {
    Rows rows; // without x, every value is 1
    Values index;
    void *sums;
    uint64_t entries;
    uint32_t groups, index_fault;
    SampleChoice choice;
    bool packed_sums;

    // How threads lie on rows.
    uint32_t tiles;         // blocks across a row
    unsigned lanes, stride; // threads across a row, and rows across a block
    unsigned warp_rows;     // rows across a warp, or 0 if rows may straddle warps
    unsigned row_factor;    // 2^16 / lanes
    unsigned column_lanes;  // bits `lanes` apart, from the top one down

    // How blocks lie on entries.
    uint32_t block_step;               // from one block's first entry to the next block's
    uint32_t round_step;               // from one of a block's batches to its next
    uint32_t reach;                    // from its first entry to its end
    uint32_t pass_blocks, pass_groups; // of each pass, if there are several
    CacheShape cache;
};

enum class Variant : uint8_t {
    kAny,
    kPlain,    // x has type A and allows packs, and there is no gather and no weight
    kInPasses, // the same, for sums that outgrow the L2 cache
    kRest      // the same, where most entries have been struck from the index
};

// The groups whose entries a block adds. The blocks of each pass read the whole index, and take a
// part of the output that stays in the L2 cache.
struct Pass {
    uint32_t low = 0, span = kNoGroup;

    __device__ uint32_t filter(uint32_t group) const
    {
        return group - low < span ? group : kNoGroup;
    }

    // Entries whose samples lie close together need no passes, and so all fall to the first.
    static __device__ Pass of(const AtomicArgs &args, uint32_t number, uint32_t sample,
                              uint32_t first)
    {
        bool far = sample != kNoGroup && sample - first + args.pass_groups / 2 >= args.pass_groups;
        if (__syncthreads_or(far))
            return {number * args.pass_groups, args.pass_groups};
        return {0, number ? 0 : kNoGroup};
    }
};

// A thread's entries: `first`, and those `stride` apart from it.
template <class A, int V, int U>
struct Batch {
    static constexpr bool kStreaming = U > 2; // a long job leaves the L2 cache to the sums

    uint32_t group[U];
    A v[U][V] = {};
    unsigned bad = 0; // a bit for each bad index

    // Calls `meanwhile` once the loads are under way.
    template <class Index, class Meanwhile>
    __device__ __forceinline__ void read_index(const AtomicArgs &args, uint64_t first,
                                               unsigned stride, int left, Meanwhile meanwhile)
    {
        const Index *index = static_cast<const Index *>(args.index.data) + first;
        std::make_unsigned_t<Index> raw[U];
#pragma unroll
        for (int u = 0; u < U; u++)
            raw[u] =
                load_if<Index, 1, kStreaming>(int(u * stride) < left, index + u * stride).at[0];
        meanwhile();
#pragma unroll
        for (int u = 0; u < U; u++) {
            bool present = int(u * stride) < left;
            bad |= unsigned{present && raw[u] >= args.groups} << u;
            group[u] = present && raw[u] < args.groups ? uint32_t(raw[u]) : kNoGroup;
        }
    }

    template <class Wanted>
    __device__ __forceinline__ void read_plain(const AtomicArgs &args, uint64_t first,
                                               unsigned stride, uint32_t column, Wanted wanted)
    {
        const A *x = static_cast<const A *>(args.rows.x.data) + first * args.rows.cols + column;
#pragma unroll
        for (int u = 0; u < U; u++, x += stride * args.rows.cols) {
            Pack<A, V> pack =
                load_if<A, V, kStreaming>(wanted(u) && column < uint32_t(args.rows.cols), x);
#pragma unroll
            for (int j = 0; j < V; j++)
                v[u][j] = pack.at[j];
        }
    }

    __device__ __forceinline__ void read_any(const AtomicArgs &args, uint64_t first,
                                             unsigned stride, int left, uint32_t column,
                                             FirstBadIndex &bad_gather)
    {
        uint64_t entry[U];
        unsigned live = 0;
#pragma unroll
        for (int u = 0; u < U; u++) {
            entry[u] = first + u * stride;
            live |= unsigned{int(u * stride) < left} << u;
            v[u][0] = 1;
        }
        if (args.rows.x)
            load_entries<Sum<A>>(args.rows, entry, column, live, bad_gather, v);
#pragma unroll
        for (int u = 0; u < U; u++)
            if (!(live >> u & 1))
                group[u] = kNoGroup;
    }

    // `left` counts the block's entries from `first`.
    template <Variant kVariant>
    __device__ __forceinline__ void read(const AtomicArgs &args, uint64_t first, unsigned stride,
                                         int left, uint32_t column, Pass pass,
                                         FirstBadIndex &bad_gather)
    {
        auto read_rows = [&] {
            if (kVariant == Variant::kPlain)
                read_plain(args, first, stride, column,
                           [&](int u) { return int(u * stride) < left; });
        };
        if (args.index.dtype == GPUREDUCE_I32)
            read_index<int32_t>(args, first, stride, left, read_rows);
        else
            read_index<int64_t>(args, first, stride, left, read_rows);
        if (kVariant == Variant::kAny)
            read_any(args, first, stride, left, column, bad_gather);
        if (kVariant == Variant::kInPasses || kVariant == Variant::kRest) {
#pragma unroll
            for (int u = 0; u < U; u++)
                group[u] = pass.filter(group[u]);
            read_plain(args, first, stride, column, [&](int u) { return group[u] != kNoGroup; });
        }
    }
};

} // namespace gr
