// A quicker form of ArgExtreme<float>, for positions below 2^31.
#pragma once

#include "kernels/cuda/core/operators.cuh"

namespace gr {

// An accumulator is one number that ranks a value and its position together, so that combining is
// an integer maximum. The upper half orders the values, and the lower half falls with the position.
struct RankedExtreme {
    using Value = float;
    using Acc = uint64_t;
    static __device__ Acc identity() { return 0; }
    static __device__ Acc lift(const OpParams &params, float value, uint64_t position)
    {
        // The addition turns -0 into +0, and the product makes every NaN one that ranks above +inf.
        int32_t bits = __float_as_int(__fmul_rn(__fadd_rn(value, 0), params.orient(1.0F)));
        return uint64_t(uint32_t(bits ^ (bits >> 31 | INT32_MIN))) << 32 | ~uint32_t(position);
    }
    static __device__ Acc combine(Acc a, Acc b) { return max(a, b); }

    // These two take an accumulator apart, into that of Extreme<float> and a position or -1.
    static __device__ float extreme_in(Acc acc)
    {
        auto rank = int32_t(acc >> 32);
        return __int_as_float(rank ^ (~rank >> 31 | INT32_MIN));
    }
    static __device__ int64_t position_in(Acc acc) { return ~int32_t(acc); }

    // Does what Output::put() does. Positions are most of the bytes, so they too go in packs.
    template <int V>
    static __device__ __forceinline__ void put(const Output &output, uint64_t at,
                                               const Acc (&acc)[V], uint64_t count)
    {
        float extremes[V];
        int64_t positions[1][V];
#pragma unroll
        for (int j = 0; j < V; j++) {
            extremes[j] = extreme_in(acc[j]);
            positions[0][j] = position_in(acc[j]);
        }
        store(
            {output.positions, GPUREDUCE_I64, false},
            reinterpret_cast<uintptr_t>(output.positions) % 16 == 0,
            [=](int, int j) { return at + j; }, Always{}, positions);
        if (output.out)
            output.put<Extreme<float>>(at, extremes, count);
    }
};

template <>
inline constexpr bool kTakesPositions<RankedExtreme> = true;

} // namespace gr
