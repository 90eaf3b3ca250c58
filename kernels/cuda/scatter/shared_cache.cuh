// A cache of sums that a block keeps in shared memory, to save atomics on global memory.
//
// If the index is skewed, the cache is a hash table without eviction. The first group to reach a
// slot keeps it, and a frequent group is likely to be first. Otherwise the cache is a window that
// holds a range of neighbouring groups. A window pays if the block has enough entries, however they
// are spread.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

// The number of its entries that a block samples, to look for skew.
constexpr unsigned kSamples = 256;

// The sizes of the cache in its two forms. A block picks one form, or none, when it runs.
struct CacheShape {
    unsigned window_slots;
    unsigned hashed_slots; // This is 0 if the window holds every group.
    // If the window holds every group, each has 2^log_copies slots, so that lanes do not contend.
    unsigned log_copies;
    // The number of windows that it would take to cover the output.
    uint32_t windows;
    // So many repeats among the samples show skew, since chance would not give them.
    int min_repeats;
    bool is_dense; // A window pays even without skew.
    unsigned bytes;

    // Sizes the cache for a block that has `entries` entries and reads `rows` of them at a time.
    static CacheShape of(uint32_t groups, unsigned slot_bytes, uint64_t entries, unsigned rows,
                         uint64_t max_bytes)
    {
        uint64_t all_bytes = max(1U, groups) * uint64_t{slot_bytes};
        CacheShape shape{};
        shape.min_repeats = tuning::min_repeats_for_skew(groups);
        // Flushing a window takes one atomic for each memory sector, which narrow slots share. The
        // window pays if the block has at least twice as many entries as that.
        shape.is_dense = all_bytes <= tuning::kCacheMaxWindows * max_bytes &&
                         entries * kSector >= 2 * min(all_bytes, uint64_t{groups} * kSector);
        shape.windows = 1;
        if (all_bytes <= max_bytes && (shape.is_dense || groups <= entries)) {
            uint64_t copied_bytes = max_bytes > GR_CUDA_DEFAULT_SHARED
                                        ? min(max_bytes, entries * slot_bytes)
                                        : tuning::kCacheDefaultBytes;
            while (2U << shape.log_copies <= min(rows, tuning::kCacheMaxCopies) &&
                   all_bytes << (shape.log_copies + 1) <= copied_bytes)
                shape.log_copies++;
            shape.window_slots = groups << shape.log_copies;
        } else {
            uint64_t capacity = entries >= tuning::kCacheManyEntries
                                    ? max_bytes / (slot_bytes + sizeof(uint32_t))
                                    : tuning::kCacheDefaultBytes / slot_bytes;
            shape.hashed_slots = unsigned(min(capacity, max<uint64_t>(rows, entries)));
            if (shape.is_dense) {
                shape.window_slots = max_bytes / slot_bytes;
                shape.windows = uint32_t(divide_up(groups, shape.window_slots));
            }
        }
        shape.bytes = max<unsigned>(shape.window_slots * slot_bytes,
                                    shape.hashed_slots * (slot_bytes + sizeof(uint32_t)));
        return shape;
    }
};

// A slot holds V sums for each of `lanes` threads.
template <class A, int V>
struct SumCache {
    A *sums; // Indexed by [j][slot][lane], which spreads a warp over the memory banks.
    const CacheShape &shape;
    unsigned lanes, rows; // The number of threads across a row, and of rows in the block.
    unsigned lane, row;   // This thread's position among those.
    unsigned slots = 0;   // This is 0 unless the cache is open.
    uint32_t base = 0;    // The window's first group, or kNoGroup if the slots are hashed.

    __device__ bool is_open() const { return slots != 0; }
    __device__ bool is_hashed() const { return base == kNoGroup; }
    __device__ unsigned cells() const { return slots * lanes; }
    __device__ uint32_t *tags() const { return reinterpret_cast<uint32_t *>(sums + V * cells()); }

    // Returns the group's hashed slot, which it takes if that is free. It returns `slots` if the
    // slot belongs to another group.
    __device__ unsigned find_or_insert(uint32_t group)
    {
        unsigned slot = __umulhi(group * 0x9e3779b1U, slots);
        uint32_t tag = atomicCAS(&tags()[slot], kNoGroup, group);
        return tag == kNoGroup || tag == group ? slot : slots;
    }

    // Opens the cache in the form that the samples call for, if any. The whole block must call it.
    // A warp's samples come from all over the block's entries, and show skew if enough lanes find
    // their group in another lane too. `turn` picks the window, so that blocks cover different
    // parts of the output.
    __device__ void open_if_worthwhile(uint32_t sample, uint32_t turn)
    {
        // Only lanes at least 8 apart count, since nearer ones may just share a short run of a
        // sorted index.
        constexpr unsigned kFar = 0xffffff00;
        bool repeats = threadIdx.x < kSamples &&
                       (__match_any_sync(kAllLanes, sample) >> lane_number() & kFar) &&
                       sample != kNoGroup;
        bool skewed = __syncthreads_count(repeats) >= shape.min_repeats;
        if (skewed && shape.hashed_slots) {
            slots = shape.hashed_slots;
            base = kNoGroup;
        } else if (skewed || shape.is_dense) {
            slots = shape.window_slots;
            base = turn % shape.windows * slots;
        } else {
            return;
        }
#pragma unroll 4
        for (unsigned i = threadIdx.x; i < V * cells(); i += blockDim.x)
            sums[i] = 0;
#pragma unroll 4
        for (unsigned i = threadIdx.x; is_hashed() && i < slots; i += blockDim.x)
            tags()[i] = kNoGroup;
        __syncthreads();
        if (!is_hashed())
            return;
        if (repeats) // Frequent groups take their slots before rare ones can.
            find_or_insert(sample);
        __syncthreads();
    }

    // Adds to the group's slot, or returns false if it has none.
    __device__ bool add(uint32_t group, const A (&v)[V])
    {
        unsigned copy = row & ((1U << shape.log_copies) - 1);
        unsigned slot =
            is_hashed() ? find_or_insert(group) : (group - base) << shape.log_copies | copy;
        if (slot >= slots)
            return false;
#pragma unroll
        for (int j = 0; j < V; j++)
            add_in_shared(&sums[j * cells() + slot * lanes + lane], v[j]);
        return true;
    }

    // Calls emit(group, sums) for the thread's share of the sums that are not zero.
    template <class Emit>
    __device__ void flush(Emit emit)
    {
        __syncthreads();
        unsigned copies = 1U << shape.log_copies;
#pragma unroll 2
        for (unsigned held = row; row < rows && held < slots >> shape.log_copies; held += rows) {
            auto cell = [&](unsigned turn, int j) {
                return sums[j * cells() + (held * copies + ((held + turn) & (copies - 1))) * lanes +
                            lane];
            };
            A v[V];
#pragma unroll
            for (int j = 0; j < V; j++)
                v[j] = cell(0, j);
#pragma unroll 2
            for (unsigned turn = 1; turn < copies; turn++)
#pragma unroll
                for (int j = 0; j < V; j++)
                    v[j] = plus(v[j], cell(turn, j));
            bool any = false;
#pragma unroll
            for (int j = 0; j < V; j++)
                any |= v[j] != 0;
            if (any)
                emit(is_hashed() ? tags()[held] : base + held, v);
        }
    }
};

} // namespace gr
