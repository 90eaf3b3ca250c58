// Folding a long group of one column, whose values are contiguous and so can be read in packs.
#pragma once

#include "kernels/cuda/segment/fold.cuh"

namespace gr {

// As a kernel's `Stored` parameter, this says that x has one column and is read in order, with no
// gather and no weights.
struct FlatStored {};

// Folds one thread's share of a span, where it is member `member` of a team. It has U packs in
// flight. Packs begin at multiples of their width in x, so they are aligned wherever the span
// begins, and the order of operations does not depend on addresses.
template <class Op, int U>
__device__ __forceinline__ Partial<Op, 1> fold_flat_places(const OpParams &params, const Rows &rows,
                                                           Span<uint32_t> span, unsigned member,
                                                           unsigned team)
{
    using A = typename Op::Value;
    constexpr int V = 16 / sizeof(A);
    auto partial = Partial<Op, 1>::empty();
    partial.count = member ? 0 : span.length();
    // The elements before the first whole pack, and those after the last, go one to a thread.
    uint32_t begin = min(uint32_t(round_up(span.begin, V)), span.end);
    uint32_t end = max(span.end / V * V, begin);
    uint32_t odd = member < V ? span.begin + member : end + member - V;
    bool has_odd = member < 2 * V && odd < (member < V ? begin : span.end);
    A odd_value = has_odd ? load_one<A>(rows.x, odd) : 0;

    bool packed = reinterpret_cast<uintptr_t>(rows.x.data) % 16 == 0;
#pragma unroll 1
    for (uint32_t first = begin + member * V; first < end; first += U * team * V) {
        auto at = [&](int u, int j) { return first + u * team * V + j; };
        auto has = [&](int u, int) { return at(u, 0) < end; };
        A v[U][V];
        load(rows.x, packed, at, has, v);
        typename Op::Acc batch = Op::identity();
#pragma unroll
        for (int i = 0; i < U * V; i++)
            if (has(i / V, 0))
                batch = Op::combine(batch, Op::lift(params, v[i / V][i % V], 0));
        partial.acc[0] = Op::combine(partial.acc[0], batch);
    }
    if (has_odd)
        partial.acc[0] = Op::combine(partial.acc[0], Op::lift(params, odd_value, 0));
    return partial;
}

} // namespace gr
