// The minimum or maximum of values in their stored type. Extreme widens each value and reverses its
// order, which takes several times as long as the comparison does. A loop over a tile in shared
// memory is bound by such instructions, so it has a copy for each direction, which neither widens
// nor reverses.
#pragma once

#include "kernels/cuda/core/operators.cuh"

namespace gr {

template <class T, bool kIsMin>
struct StoredExtreme {
    using Value = T;
    using Acc = T;
    static __device__ T identity()
    {
        using A = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
        return convert<T>(OpParams{kIsMin ? GPUREDUCE_MIN : GPUREDUCE_MAX}.orient(lowest<A>()));
    }
    static __device__ T lift(const OpParams &, T value, uint64_t) { return value; }
    static __device__ T value_of(const OpParams &, T acc) { return acc; }
    static __device__ T combine(T a, T b)
    {
        if constexpr (sizeof(T) == 2)
            return kIsMin ? __hmin_nan(a, b) : __hmax_nan(a, b);
        else if constexpr (std::is_integral_v<T>)
            return kIsMin ? min(a, b) : max(a, b);
        else
            return kIsMin ? -Extreme<T>::combine(-a, -b) : Extreme<T>::combine(a, b);
    }
};

// Calls `use` with the quickest operator that does what Op does to values of type T.
template <class Op, class T, class Use>
__device__ __forceinline__ void with_loop_operator(const OpParams &params, Use use)
{
    if constexpr (!std::is_same_v<Op, Extreme<typename Op::Value>>)
        use(Op{});
    else if (params.op == GPUREDUCE_MIN)
        use(StoredExtreme<T, true>{});
    else
        use(StoredExtreme<T, false>{});
}

// Turns an accumulator of one such operator into that of the other.
template <class To, class From>
__device__ __forceinline__ typename To::Acc recast(const OpParams &params, typename From::Acc acc)
{
    return To::lift(params, convert<typename To::Value>(From::value_of(params, acc)), 0);
}

} // namespace gr
