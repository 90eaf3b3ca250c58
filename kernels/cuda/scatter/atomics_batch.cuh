// The arguments of the kernel that sums by atomics, and how its threads read their entries.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"
#include "kernels/cuda/scatter/shared_cache.cuh"
#include "kernels/cuda/segment/fold.cuh"

namespace gr {

struct AtomicArgs {
    Rows rows; // If there is no x, every value is 1.
    Values index;
    void *sums;
    uint64_t entries;
    uint32_t groups, index_fault;
    SampleChoice choice;
    bool packed_sums;

    // How a block's threads are laid out over rows.
    uint32_t tiles; // The number of blocks across a row.
    // The number of threads across a row, and of rows that a block reads at once.
    unsigned lanes, stride;
    unsigned warp_rows;    // The number of rows in a warp, or 0 if rows may straddle warps.
    unsigned row_factor;   // 2^16 / lanes, rounded up, for dividing by multiplication.
    unsigned column_lanes; // A mask of bits that are `lanes` apart, from the top bit down.

    // How blocks are laid out over the entries. The first three are distances in entries.
    uint32_t block_step;               // From one block's first entry to the next block's.
    uint32_t round_step;               // From one of a block's batches to its next.
    uint32_t reach;                    // From a block's first entry to the end of its range.
    uint32_t pass_blocks, pass_groups; // The blocks and groups of each pass, if there are several.
    CacheShape cache;
};

enum class Variant : uint8_t {
    kAny,
    kPlain,    // x has type A or i32 and is aligned for packs, with no gather and no weights.
    kInPasses, // As kPlain, in several passes, for an output larger than the L2 cache.
    kRest      // As kPlain, but most index values are -1, and their rows are not read.
};

// The range of groups whose entries a block adds. The blocks of each pass read the whole index, but
// add only to a part of the output that is small enough to stay in the L2 cache.
struct Pass {
    uint32_t low = 0, span = kNoGroup;

    __device__ uint32_t filter(uint32_t group) const
    {
        return group - low < span ? group : kNoGroup;
    }

    // The range of pass `number`. If a block's samples are all close to its `first` group, its
    // entries touch little of the output. The first pass then takes all of them, and the others
    // take none.
    static __device__ Pass of(const AtomicArgs &args, uint32_t number, uint32_t sample,
                              uint32_t first)
    {
        bool far = sample != kNoGroup && sample - first + args.pass_groups / 2 >= args.pass_groups;
        if (__syncthreads_or(far))
            return {number * args.pass_groups, args.pass_groups};
        return {0, number ? 0 : kNoGroup};
    }
};

// The U entries that a thread has in flight, which begin at `first` and are `stride` apart.
template <class A, int V, int U>
struct Batch {
    // A long job streams its input, to keep the sums in the L2 cache.
    static constexpr bool kStreaming = U > 2;

    uint32_t group[U];
    A v[U][V] = {};
    unsigned bad = 0; // One bit for each entry, set if its index is out of range.

    // Reads the entries' groups. It calls `meanwhile` after issuing the loads and before using
    // them, so that other loads can be in flight at the same time.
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

    template <class T, class Wanted>
    __device__ __forceinline__ void read_as(const AtomicArgs &args, uint64_t first, unsigned stride,
                                            uint32_t column, Wanted wanted)
    {
        const T *x = static_cast<const T *>(args.rows.x.data) + first * args.rows.cols + column;
        Pack<T, V> packs[U];
#pragma unroll
        for (int u = 0; u < U; u++, x += stride * args.rows.cols)
            packs[u] = load_if<T, V, kStreaming>(wanted(u) && column < uint32_t(args.rows.cols), x);
#pragma unroll
        for (int i = 0; i < U * V; i++)
            v[i / V][i % V] = packs[i / V].at[i % V];
    }

    template <class Wanted>
    __device__ __forceinline__ void read_plain(const AtomicArgs &args, uint64_t first,
                                               unsigned stride, uint32_t column, Wanted wanted)
    {
        if constexpr (std::is_integral_v<A>)
            if (args.rows.x.dtype == GPUREDUCE_I32)
                return read_as<int32_t>(args, first, stride, column, wanted);
        read_as<A>(args, first, stride, column, wanted);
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

    // Reads the groups and the rows. `left` is the number of the block's entries from `first` on.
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
