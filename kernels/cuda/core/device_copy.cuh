// Copying arrays on the device, for the `copy` operation and for staging inputs in scratch memory.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Calls `use` with the widest type whose size divides `bits`, which that of `Narrowest` must do.
template <class Narrowest = uint8_t, class Use>
void with_unit(uint64_t bits, Use use)
{
    if (bits % 16 == 0)
        use(uint4{});
    else if (bits % 8 == 0)
        use(uint64_t{});
    else if (bits % 4 == 0)
        use(uint32_t{});
    else if (bits % 2 == 0)
        use(uint16_t{});
    else
        use(Narrowest{});
}

// The two addresses ORed together, which is a multiple of a power of two only if both are.
inline uint64_t address_bits(const Values &a, const Values &b)
{
    return reinterpret_cast<uintptr_t>(a.data) | reinterpret_cast<uintptr_t>(b.data);
}

// The elements that an array is stored as. Those of quantised rows are their bytes.
inline uint64_t stored_elements(const gpureduce_array &array)
{
    return gr_array_bytes(&array) / gr_dtype_size(array.dtype);
}

constexpr unsigned kCopyThreads = 256;
constexpr int kCopyBatch = 4;

template <class Unit>
Grid copy_grid(uint64_t bytes, uint64_t cost)
{
    return {divide_up(bytes, sizeof(Unit) * kCopyThreads * kCopyBatch), kCopyThreads, cost};
}

// Copies this block's share of `bytes`, in a copy_grid() of at least that many.
template <class Unit>
__device__ __forceinline__ void copy_share(const LaunchContext &context, char *to, const char *from,
                                           uint64_t bytes)
{
    uint64_t units = bytes / sizeof(Unit);
    uint64_t first = uint64_t{block_number(context)} * kCopyThreads * kCopyBatch + threadIdx.x;
    Unit v[kCopyBatch];
#pragma unroll
    for (int u = 0; u < kCopyBatch; u++)
        if (first + u * kCopyThreads < units)
            v[u] = reinterpret_cast<const Unit *>(from)[first + u * kCopyThreads];
    if (first < bytes % sizeof(Unit))
        to[units * sizeof(Unit) + first] = from[units * sizeof(Unit) + first];
#pragma unroll
    for (int u = 0; u < kCopyBatch; u++)
        if (first + u * kCopyThreads < units)
            reinterpret_cast<Unit *>(to)[first + u * kCopyThreads] = v[u];
}

// Copies `count` elements between two arrays of the same type.
void copy(Builder &builder, const Values &to, const Values &from, uint64_t count);

} // namespace gr
