// Copying arrays on the device, for the `copy` operation and for staging inputs in scratch memory.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Calls `use` with the widest type whose size divides `bits`.
template <class Use>
void with_unit(uint64_t bits, Use use)
{
    if (bits % 16 == 0)
        use(uint4{});
    else if (bits % 8 == 0)
        use(uint64_t{});
    else if (bits % 4 == 0)
        use(uint32_t{});
    else
        use(uint16_t{});
}

// The two addresses ORed together, which is a multiple of a power of two only if both are.
inline uint64_t address_bits(const Values &a, const Values &b)
{
    return reinterpret_cast<uintptr_t>(a.data) | reinterpret_cast<uintptr_t>(b.data);
}

// Copies `count` elements between two arrays of the same type.
void copy(Builder &builder, const Values &to, const Values &from, uint64_t count);

} // namespace gr
