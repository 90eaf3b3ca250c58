// What the tiles of a single-pass scan pass on to each other, by decoupled look-back.
//
// Tiles publish their carries as the leaves of a tree, and the last tile under a node publishes
// that node. A tile's prefix combines, at each level, the siblings that come before its ancestor.
// Unlike in a chained scan, no tile waits for another tile's prefix. The order of operations is the
// same on every run, and rounding errors grow as in a pairwise sum.
#pragma once

#include "kernels/cuda/core/operators.cuh"

namespace gr {

// What a range of elements passes on to the elements after it. A scan may be segmented into runs,
// and starts again from the identity at the head of each.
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

// A node of the tree, which starts as zero and is written once. Each 64-bit word holds 32 bits of
// the carry together with a ready flag, so a reader needs no fence.
template <class Op>
struct alignas(2 * sizeof(typename Op::Acc)) Node {
    static constexpr int kWords = sizeof(typename Op::Acc) / 4;
    static constexpr uint64_t kReady = uint64_t{1} << 63;
    uint64_t words[kWords];

    __device__ void publish(Carry<Op> carry)
    {
        uint32_t bits[kWords];
        memcpy(bits, &carry.acc, sizeof bits);
        uint64_t flags = kReady | uint64_t{carry.restarts} << 32;
        if constexpr (kWords == 1)
            asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(words), "l"(flags | bits[0]));
        else
            asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(words),
                         "l"(flags | bits[0]), "l"(flags | bits[1]));
    }

    // Returns a copy of the node, which may not be ready.
    __device__ Node peek() const
    {
        Node seen;
        if constexpr (kWords == 1)
            asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(seen.words[0]) : "l"(words));
        else
            asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                         : "=l"(seen.words[0]), "=l"(seen.words[1])
                         : "l"(words));
        return seen;
    }

    // Waits for the node's carry, given what peek() has returned.
    __device__ Carry<Op> await(Node seen) const
    {
        while (!(seen.words[0] & seen.words[kWords - 1] & kReady))
            seen = peek();
        uint32_t bits[kWords];
#pragma unroll
        for (int i = 0; i < kWords; i++)
            bits[i] = uint32_t(seen.words[i]);
        Carry<Op> carry{{}, uint32_t(seen.words[0] >> 32 & 1)};
        memcpy(&carry.acc, bits, sizeof bits);
        return carry;
    }
};

} // namespace gr
