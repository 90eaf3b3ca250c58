// Folding rows that are several lanes wide. The lanes of a row share the work of looking entries
// up: each lane finds the row number and the weight of one entry, and then all of them read each of
// those rows together. That leaves about ten instructions for each load. All numbers here have 32
// bits.
#pragma once

#include "kernels/cuda/segment/fold.cuh"

namespace gr {

// As a kernel's `Stored` parameter, this says that x may have any type and alignment. Naming x's
// type instead promises that x is aligned for vector loads and has no weights, which saves the
// registers that the other cases need.
struct AnyStored {};

// Whether the job is small enough for 32-bit arithmetic.
inline bool suits_wide(const Rows &rows, uint64_t entries, uint64_t groups)
{
    return max(max(entries, groups), max(rows.x_rows, 8 * rows.cols)) < INT32_MAX;
}

// The first entry with a bad gather that a thread has met.
struct BadGather {
    uint32_t entry = UINT32_MAX;

    __device__ void report(const LaunchContext &context, const Rows &rows) const
    {
        if (entry != UINT32_MAX && rows.gather_fault)
            gr::report(context, rows.gather_fault, entry, load_one<int64_t>(rows.gather, entry),
                       int64_t(rows.x_rows));
    }
};

// The row and the weight of one entry. `live` is false if the entry is absent or its gather is bad.
template <class A>
struct Lookup {
    uint32_t entry, row;
    A weight;
    bool live;

    __device__ Lookup(const Rows &rows, uint32_t number, bool present, BadGather &bad)
        : entry(number), row(number), weight(0), live(present)
    {
        if (rows.weights && live)
            weight = load_one<A>(rows.weights, entry);
        if (rows.gather && live) {
            uint64_t gathered = load_one<int64_t>(rows.gather, entry);
            live = gathered < rows.x_rows;
            row = uint32_t(gathered);
            if (!live)
                bad.entry = min(bad.entry, entry);
        }
    }
};

// Among each set of `lanes` lanes, reads the rows that lanes `first` to `first + U - 1` have looked
// up. For each u below U, it calls use(u, values) with V columns starting at `column`. The values
// are zeros unless bit u of `live` is set.
template <class Op, class Stored, int V, int U, class Use>
__device__ __forceinline__ void
read_looked_up(const Rows &rows, uint32_t column, const Lookup<typename Op::Value> &own,
               unsigned lanes, unsigned first, unsigned live, Use use)
{
    using A = typename Op::Value;
    constexpr bool kAny = std::is_same_v<Stored, AnyStored>;
    auto read = [&](auto *x) {
        using T = std::remove_pointer_t<decltype(x)>;
        auto row_bytes = uint32_t(rows.cols * sizeof(T));
        auto address = [&](int u) {
            uint32_t row = __shfl_sync(kAllLanes, own.row, first + u, lanes);
            return reinterpret_cast<const T *>(reinterpret_cast<const char *>(x + column) +
                                               uint64_t{row} * row_bytes);
        };
        Pack<T, V> raw[U];
        if (V == 1 || !kAny || rows.packed) {
#pragma unroll
            for (int u = 0; u < U; u++)
                raw[u] = load_if<T, V>(live >> u & 1, address(u));
        } else {
#pragma unroll
            for (int u = 0; u < U; u++) {
                const T *row = address(u);
#pragma unroll
                for (int j = 0; j < V; j++)
                    raw[u].at[j] = load_if<T, 1>(live >> u & 1, row + j).at[0];
            }
        }
#pragma unroll
        for (int u = 0; u < U; u++) {
            A v[V];
#pragma unroll
            for (int j = 0; j < V; j++)
                v[j] = convert<A>(raw[u].at[j]);
            if (kAny && rows.weights) {
                A weight = shuffle_from(own.weight, first + u, lanes);
#pragma unroll
                for (int j = 0; j < V; j++)
                    v[j] = apply_weight<Op>(weight, v[j], rows.x.dtype);
            }
            use(u, v);
        }
    };
    if constexpr (kAny)
        with_pointer<A, V>(rows.x, read);
    else
        read(static_cast<Stored *>(rows.x.data));
}

// Does what fold_places() does, for rows that are `lanes` lanes wide. The whole warp must call it.
template <class Op, class Stored, int V, int U>
__device__ __forceinline__ Partial<Op, V>
fold_wide_places(const OpParams &params, const Rows &rows, const Groups &groups, uint32_t first,
                 uint32_t end, unsigned stride, unsigned lanes, uint32_t column, BadGather &bad)
{
    using A = typename Op::Value;
    constexpr bool kZerosAreHarmless =
        std::is_same_v<Op, Sum<A>> && !std::is_same_v<Stored, AnyStored>;
    unsigned member = threadIdx.x & (lanes - 1);
    auto entry_at = [&](uint32_t place) {
        if (place >= end)
            return UINT32_MAX;
        if (!groups.sorted)
            return place;
        return *reinterpret_cast<const uint32_t *>(groups.sorted + place) & ~(~0U << groups.shift);
    };

    auto partial = Partial<Op, V>::empty();
    uint32_t count = 0;
    uint32_t place = first + member * stride;
    for (uint32_t entry = entry_at(place); __any_sync(kAllLanes, place < end);) {
        Lookup<A> own(rows, entry, entry < uint32_t(groups.entries), bad);
        place += lanes * stride;
        entry = entry_at(place);
        unsigned live = __ballot_sync(kAllLanes, own.live) >> (lane_number() - member) &
                        kAllLanes >> (kWarp - lanes);
        count += __popc(live);
        if (column >= uint32_t(rows.cols))
            live = 0;

        auto batch = Partial<Op, V>::empty();
#pragma unroll 1
        for (unsigned step = 0; __any_sync(kAllLanes, live); step += U, live >>= U)
            read_looked_up<Op, Stored, V, U>(
                rows, column, own, lanes, step, live, [&](int u, const A(&v)[V]) {
                    uint64_t position = 0;
                    if constexpr (std::is_same_v<Op, ArgExtreme<A>>)
                        position = shuffle_from(own.entry, step + u, lanes);
                    if (kZerosAreHarmless || (live >> u & 1))
                        batch.add_entry(params, v, position);
                });
        partial.add(batch);
    }
    partial.count = count;
    return partial;
}

} // namespace gr
