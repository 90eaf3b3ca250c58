// A counting sort of one tile of entries by one digit of their keys, in shared memory. It ranks
// entries with integer atomics, so the entries of one digit come in any order.
#pragma once

#include "kernels/cuda/core/tile.cuh"
#include "kernels/cuda/scatter/any_order.cuh"

namespace gr::buckets {

constexpr unsigned kThreads = 256;
constexpr int kItems = 16;
constexpr unsigned kMaxHeight = kThreads * kItems;
constexpr unsigned kMaxBits = 9, kMaxDigits = 1U << kMaxBits;

// The groups of some entries. These are a job's index, or the low 16 bits of it after a pass.
struct Keys {
    const void *data;
    unsigned size;  // in bytes
    uint32_t bound; // A key from this one on is bad.
    uint32_t fault; // The code to report for a bad key, or 0 to skip it.
    unsigned shift; // The digit is key >> shift & mask.
    uint32_t mask;

    __device__ unsigned digit_of(uint32_t key) const { return key >> shift & mask; }
};

// A thread's share of the keys of a tile. One that is absent or bad is kNoGroup.
struct KeyFragment {
    uint32_t key[kItems];

    static __device__ unsigned at(int u) { return u * kThreads + threadIdx.x; }

    __device__ __forceinline__ KeyFragment(const LaunchContext &context, const Keys &keys,
                                           uint32_t first, unsigned height)
    {
        if (keys.size == sizeof(uint16_t))
            read<uint16_t>(keys, first, height);
        else if (keys.size == sizeof(uint32_t))
            read<uint32_t>(keys, first, height);
        else
            read<uint64_t>(keys, first, height);
        if (!keys.fault)
            return;
        unsigned bad = kMaxHeight;
#pragma unroll
        for (int u = kItems - 1; u >= 0; u--)
            bad = key[u] == kNoGroup ? at(u) : bad;
        if (bad < height)
            report_key(context, keys, first + bad);
    }

private:
    template <class Key>
    __device__ __forceinline__ void read(const Keys &keys, uint32_t first, unsigned height)
    {
        const Key *from = static_cast<const Key *>(keys.data) + first + threadIdx.x;
        Key raw[kItems];
#pragma unroll
        for (int u = 0; u < kItems; u++)
            raw[u] = load_if<Key, 1>(at(u) < height, from + u * kThreads).at[0];
#pragma unroll
        for (int u = 0; u < kItems; u++)
            key[u] = at(u) < height && raw[u] < keys.bound ? uint32_t(raw[u]) : kNoGroup;
    }

    static __device__ void report_key(const LaunchContext &context, const Keys &keys, uint32_t at)
    {
        Values index{const_cast<void *>(keys.data),
                     keys.size == sizeof(int32_t) ? GPUREDUCE_I32 : GPUREDUCE_I64};
        report(context, keys.fault, at, load_one<int64_t>(index, at), keys.bound);
    }
};

// This must lie in shared memory, and the whole block calls each of its functions.
struct alignas(kChunk) TileSort {
    static constexpr int kEach = kMaxDigits / kThreads; // The digits that one thread looks after.

    uint32_t counts[kMaxDigits];
    uint32_t warp_sums[kThreads / kWarp];
    // After a sort, digit d has the positions from bounds[d] up to bounds[d + 1].
    uint16_t bounds[kMaxDigits + 1];

    // A barrier must follow this before the first sort.
    __device__ void open()
    {
        for (unsigned digit = threadIdx.x; digit < kMaxDigits; digit += kThreads)
            counts[digit] = 0;
    }

    // Calls `place(u, position)` for each good item of the thread's. Before that, `bounds` is ready
    // and `counted()` is called.
    template <class Counted, class Place>
    __device__ __forceinline__ void sort(const Keys &keys, const KeyFragment &items,
                                         Counted counted, Place place)
    {
        uint32_t rank[kItems];
#pragma unroll
        for (int u = 0; u < kItems; u++)
            if (items.key[u] != kNoGroup)
                rank[u] = atomicAdd(&counts[keys.digit_of(items.key[u])], 1);
        __syncthreads();

        uint32_t *own = counts + threadIdx.x * kEach;
        uint32_t sum = 0;
#pragma unroll
        for (int k = 0; k < kEach; k++)
            sum += own[k];
        uint32_t all = 0;
        uint32_t position = block_exclusive_sum(sum, warp_sums, all);
#pragma unroll
        for (int k = 0; k < kEach; k++) {
            bounds[threadIdx.x * kEach + k] = uint16_t(position);
            position += own[k];
            own[k] = 0;
        }
        if (threadIdx.x == 0)
            bounds[kMaxDigits] = uint16_t(all);
        __syncthreads();

        counted();
#pragma unroll
        for (int u = 0; u < kItems; u++)
            if (items.key[u] != kNoGroup)
                place(u, bounds[keys.digit_of(items.key[u])] + rank[u]);
    }
};

// The bytes in which rows move, which divide their size and their addresses.
inline unsigned unit_of(const Matrix &rows)
{
    uint64_t bits = reinterpret_cast<uintptr_t>(rows.values.data) | rows.row_bytes() | kChunk;
    return unsigned(bits & -bits);
}

// Calls `use` with a value of a type that has `unit` bytes.
template <class Use>
__device__ __forceinline__ void with_unit_of(unsigned unit, Use use)
{
    if (unit == sizeof(uint4))
        use(uint4{});
    else if (unit == sizeof(uint64_t))
        use(uint64_t{});
    else if (unit == sizeof(uint32_t))
        use(uint32_t{});
    else
        use(uint16_t{});
}

} // namespace gr::buckets
