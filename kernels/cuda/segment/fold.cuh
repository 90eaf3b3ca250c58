// The device functions with which threads load rows and fold them into a group's accumulators.
#pragma once

#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr {

// The cost of folding every group, in the units of gr_cuda_launch::cost.
inline uint64_t fold_cost(const Rows &rows, const Groups &groups, const Output &output)
{
    return rows.cost(groups.entries) + (groups.sorted ? 32 * groups.entries : 0) +
           output.cost(groups.count * rows.cols) + 16 * groups.count;
}

// Finds the entries at the places first, first + stride, and so on, among `left` places from
// `first` on. It returns a bit for each, which is set if there is such an entry.
template <int U>
__device__ __forceinline__ unsigned find_entries(const Groups &groups, uint64_t first,
                                                 unsigned left, unsigned stride,
                                                 uint64_t (&entry)[U])
{
    unsigned live = 0;
#pragma unroll
    for (int u = 0; u < U; u++) {
        entry[u] = first + u * stride;
        live |= unsigned{u * stride < left} << u;
    }
    if (groups.sorted) {
#pragma unroll
        for (int u = 0; u < U; u++)
            if (live >> u & 1)
                entry[u] = groups.sorted[entry[u]];
#pragma unroll
        for (int u = 0; u < U; u++) {
            if (entry[u] != kDropped)
                entry[u] = groups.entry_in(entry[u]);
            if (entry[u] >= groups.entries)
                live &= ~(1U << u);
        }
    }
    return live;
}

// Finds the row of x of each entry whose bit is set in `live`. It clears the bit of an entry whose
// `gather` value is out of range.
template <int U>
__device__ __forceinline__ void find_rows(const Rows &rows, const uint64_t (&entry)[U],
                                          unsigned &live, FirstBadIndex &bad_index,
                                          int64_t (&row)[U])
{
    auto entry_at = [&](int u) { return entry[u]; };
    auto is_live = [&](int u) { return (live >> u & 1) != 0; };
    if (rows.gather) {
        load_each(rows.gather, entry_at, is_live, row);
#pragma unroll
        for (int u = 0; u < U; u++)
            if (is_live(u) && !bad_index.check(row[u], rows.x_rows, entry[u]))
                live &= ~(1U << u);
    } else {
#pragma unroll
        for (int u = 0; u < U; u++)
            row[u] = int64_t(entry[u]);
    }
}

// Loads V columns, starting at `column`, of each entry whose bit is set in `live`, and applies the
// weights. It clears bits as find_rows() does. The columns must belong to one head.
template <class Op, int U, int V>
__device__ __forceinline__ void
load_entries(const Rows &rows, const uint64_t (&entry)[U], uint64_t column, unsigned &live,
             FirstBadIndex &bad_index, typename Op::Value (&v)[U][V])
{
    int64_t row[U];
    find_rows(rows, entry, live, bad_index, row);
    unsigned wanted = column < rows.cols ? live : 0;
    auto is_wanted = [&](int u, int = 0) { return (wanted >> u & 1) != 0; };
    load(
        rows.x, rows.packed, [&](int u, int j) { return row[u] * rows.cols + column + j; },
        is_wanted, v);
    if (rows.weights) {
        typename Op::Value weight[U];
        load_each(
            rows.weights, [&](int u) { return rows.weight_at(entry[u], column); }, is_wanted,
            weight);
#pragma unroll
        for (int i = 0; i < U * V; i++)
            v[i / V][i % V] = apply_weight<Op>(weight[i / V], v[i / V][i % V], rows.x.dtype);
    }
}

// The accumulators for V columns of some of a group's entries, and the number of those entries.
template <class Op, int V>
struct Partial {
    typename Op::Acc acc[V];
    uint64_t count;

    static __device__ Partial empty()
    {
        Partial partial;
#pragma unroll
        for (auto &acc : partial.acc)
            acc = Op::identity();
        partial.count = 0;
        return partial;
    }

    // Folds in one entry's values. The caller keeps `count` up to date.
    __device__ void add_entry(const OpParams &params, const typename Op::Value (&v)[V],
                              uint64_t position)
    {
#pragma unroll
        for (int j = 0; j < V; j++)
            acc[j] = Op::combine(acc[j], Op::lift(params, v[j], position));
    }

    __device__ void add(const Partial &other)
    {
#pragma unroll
        for (int j = 0; j < V; j++)
            acc[j] = Op::combine(acc[j], other.acc[j]);
        count += other.count;
    }
};

// Folds one thread's share of a group, which is the places first, first + stride, and so on below
// `end`.
template <class Op, int V, int U>
__device__ __forceinline__ Partial<Op, V>
fold_places(const OpParams &params, const Rows &rows, const Groups &groups, uint64_t first,
            uint64_t end, unsigned stride, uint64_t column, FirstBadIndex &bad_index)
{
    auto partial = Partial<Op, V>::empty();
    // Each batch is summed by itself and then added to the total. That keeps a long float sum from
    // growing so large that single terms are rounded away.
    auto add_batch = [&](const typename Op::Value(&v)[U][V], unsigned live, auto entry_at) {
        auto batch = Partial<Op, V>::empty();
#pragma unroll
        for (int u = 0; u < U; u++)
            if (live >> u & 1)
                batch.add_entry(params, v[u], entry_at(u));
        batch.count = __popc(live);
        partial.add(batch);
    };

    if (!groups.sorted && !rows.gather && !rows.weights && column < rows.cols)
        for (; first + (U - 1) * stride < end; first += U * stride) {
            auto entry_at = [&](int u) { return first + u * stride; };
            typename Op::Value v[U][V];
            load(
                rows.x, rows.packed,
                [&](int u, int j) { return entry_at(u) * rows.cols + column + j; }, Always{}, v);
            add_batch(v, (1U << U) - 1, entry_at);
        }

    for (; first < end; first += U * stride) {
        unsigned left = unsigned(min<uint64_t>(end - first, U * stride));
        uint64_t entry[U];
        unsigned live = find_entries(groups, first, left, stride, entry);
        typename Op::Value v[U][V];
        load_entries<Op>(rows, entry, column, live, bad_index, v);
        add_batch(v, live, [&](int u) { return entry[u]; });
    }
    return partial;
}

// Combines the partial results of a team, which is the `team` threads that fold one group, a power
// of two. Threads that are `lanes` apart hold the same columns, and the team's first `lanes`
// threads get the result. A team that is larger than a warp uses `shared`, which has one element
// for each thread, and then the whole block must call this.
template <class P>
__device__ __forceinline__ void combine_team(P &partial, unsigned lanes, unsigned team, P *shared)
{
    for (unsigned step = min(team, kWarp) / 2; step >= lanes; step /= 2)
        partial.add(shuffle_down(partial, step));
    if (team <= kWarp)
        return;
    if (lane_number() < lanes)
        shared[threadIdx.x] = partial;
    __syncthreads();
    if ((threadIdx.x & (team - 1)) < lanes)
        for (unsigned other = kWarp; other < team; other += kWarp)
            partial.add(shared[threadIdx.x + other]);
    __syncthreads();
}

} // namespace gr
