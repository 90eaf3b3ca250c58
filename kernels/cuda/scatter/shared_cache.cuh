// Sums that a block keeps in shared memory, to spare atomics on global memory.
//
// Under skew the slots are hashed: the first group to reach one keeps it, and a frequent group is
// likely to be first. Otherwise they are a window on neighbouring groups, which pays if the block
// has enough entries, however they are spread.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

constexpr unsigned kSamples = 256; // of a block's entries, to look for skew

// The constants were measured on an H100.
struct CacheShape {
    unsigned window_slots;
    unsigned hashed_slots; // 0 if the window holds every group
    unsigned log_copies;   // slots for each group then, so that lanes do not wait for one another
    uint32_t windows;
    int min_repeats; // in the samples, which chance alone would not give
    bool is_dense;   // a window pays without skew
    unsigned bytes;

    // For a block with `entries` entries, `rows` of them at a time.
    static CacheShape of(uint32_t groups, unsigned slot_bytes, uint64_t entries, unsigned rows,
                         uint64_t max_bytes)
    {
        constexpr uint64_t kSector = 32;
        uint64_t all_bytes = max(1U, groups) * uint64_t{slot_bytes};
        CacheShape shape{};
        shape.min_repeats = groups <= tuning::kFewGroups ? 0 : int(3 + 10000 / groups);
        // Emptying a window takes an atomic for each sector, which narrow slots share.
        shape.is_dense = all_bytes <= tuning::kCacheMaxWindows * max_bytes &&
                         entries * kSector >= 2 * min(all_bytes, groups * kSector);
        shape.windows = 1;
        if (all_bytes <= max_bytes && (shape.is_dense || groups <= entries)) {
            uint64_t copied_bytes = max_bytes > GR_CUDA_DEFAULT_SHARED
                                        ? min(max_bytes, entries * slot_bytes)
                                        : tuning::kCacheDefaultBytes;
            while (2U << shape.log_copies <= min(rows, kWarp) &&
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

template <class A>
__device__ inline void add_in_shared(A *sum, A value)
{
    if constexpr (std::is_integral_v<A>)
        atomicAdd(reinterpret_cast<unsigned long long *>(sum), value);
    else
        atomicAdd(sum, value);
}

// A slot holds V sums for each of `lanes` threads.
template <class A, int V>
struct SumCache {
    A *sums; // [j][slot][lane], which spreads a warp over the banks
    const CacheShape &shape;
    unsigned lanes, rows; // of the block
    unsigned lane, row;   // the thread's
    unsigned slots = 0;   // none while it is closed
    uint32_t base = 0;    // the window's first group, or kNoGroup for hashed slots

    __device__ bool is_open() const { return slots != 0; }
    __device__ bool is_hashed() const { return base == kNoGroup; }
    __device__ unsigned cells() const { return slots * lanes; }
    __device__ uint32_t *tags() const { return reinterpret_cast<uint32_t *>(sums + V * cells()); }

    // The group's hashed slot, or `slots` if that belongs to another.
    __device__ unsigned find_or_insert(uint32_t group)
    {
        unsigned slot = __umulhi(group * 0x9e3779b1U, slots);
        uint32_t tag = atomicCAS(&tags()[slot], kNoGroup, group);
        return tag == kNoGroup || tag == group ? slot : slots;
    }

    // A warp's samples come from all over the block's entries, and show skew if enough lanes see
    // their group again. Blocks that differ in `turn` relieve different parts of the output.
    __device__ void open_if_worthwhile(uint32_t sample, uint32_t turn)
    {
        constexpr unsigned kFar = 0xffffff00; // nearer lanes may just share a short run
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
        if (repeats) // before the flood of rare groups
            find_or_insert(sample);
        __syncthreads();
    }

    // False if the group has no slot.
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
