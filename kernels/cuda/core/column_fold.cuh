// How one thread folds a column straight from global memory. If neighbouring threads take
// neighbouring columns, wide rows are read at full speed whatever their width and address are, and
// no thread waits for another. Elements of 16 bits would take too many instructions this way.
#pragma once

#include "kernels/cuda/core/run_fold.cuh"

namespace gr {

constexpr int kColumnBatch = 8; // The number of elements that a thread has in flight.

// Folds `count` elements of x that lie `pitch` apart, from element `first` on, which has this
// `position`. It takes them strictly in order, so a sum of more than a few hundred would lose its
// error bound.
template <class Op>
__device__ __forceinline__ typename Op::Acc fold_column(const OpParams &params, const Values &x,
                                                        uint64_t first, uint64_t pitch, int count,
                                                        uint64_t position = 0)
{
    constexpr int U = kColumnBatch;
    typename Op::Acc acc = Op::identity();
    auto fold = [&](auto *data) {
        using T = std::remove_pointer_t<decltype(data)>;
        data += first;
#pragma unroll 1
        for (; count > 0; count -= U, position += U) {
            T values[U];
#pragma unroll
            for (int u = 0; u < U; u++, data += pitch)
                values[u] = load_if<T, 1>(u < count, data).at[0];
#pragma unroll
            for (int u = 0; u < U; u++)
                if (u < count)
                    acc = Op::combine(acc, Op::lift(params, convert<typename Op::Value>(values[u]),
                                                    position + u));
        }
    };
    if constexpr (std::is_same_v<typename Op::Value, float>)
        fold(static_cast<float *>(x.data));
    else
        DtypesFoldedBy<Op>::with_pointer(x, fold);
    return acc;
}

// Whether fold_column() can read elements of this type.
inline bool has_foldable_columns(gpureduce_dtype dtype)
{
    return gr_dtype_size(dtype) > 2;
}

} // namespace gr
