// Folding rows that are several lanes wide. The lanes of a row share the work of looking entries
// up: each lane finds the row number and the weight of one entry, and then all of them read each of
// those rows together. That leaves about ten instructions for each load. All numbers here have 32
// bits.
#pragma once

#include "kernels/cuda/core/skip_nan.cuh"
#include "kernels/cuda/segment/fold.cuh"
#include "kernels/cuda/segment/ranked_extreme.cuh"
#include "kernels/cuda/segment/row_buffer.cuh"

namespace gr {

// As a kernel's `Stored` parameter, this says that x may have any type and alignment. Naming x's
// type instead promises that its rows are aligned for vector loads, and that there are no
// weights unless the type is wrapped in Weighted. That saves the registers that the other cases
// need.
struct AnyStored {};

template <class T>
struct Weighted {
};

// This one says that each head has a weight, and that no pack straddles two heads. x may have any
// type and alignment, but a thread's columns are always neighbours.
struct WeightedByHead {};

// Whether a thread's columns are neighbours with this `Stored`, whatever the job is.
template <class Stored>
constexpr bool kHasPacks = !std::is_same_v<Stored, AnyStored> && !std::is_same_v<Stored, Buffered>;

// Whether its columns are those of Rows::rotated() if they are not neighbours.
template <class Stored>
constexpr bool kIsRotated = std::is_same_v<Stored, AnyStored>;

// The buffer for a `Stored` of Buffered, whose rows must be at least V lanes wide.
template <class Op, int V, int U>
using HalvesBuffer = RowBuffer<Op, V, U, V, V * sizeof(HalfWord)>;

template <class T>
__device__ T *typed_data(const Values &x, T)
{
    return static_cast<T *>(x.data);
}

template <class T>
__device__ T *typed_data(const Values &x, Weighted<T>)
{
    return static_cast<T *>(x.data);
}

// The V columns of a thread, which are `step` apart. Vector loads need neighbouring columns. Rows
// that do not allow those are read faster if neighbouring lanes have neighbouring columns.
struct Columns {
    uint32_t first;
    unsigned step = 1;

    // The columns of a lane, where each tile of a row has 2^log_lanes lanes.
    template <int V, bool kPacked = false>
    static __device__ Columns of(const Rows &rows, uint32_t tile, unsigned log_lanes)
    {
        unsigned lane = threadIdx.x & ((1U << log_lanes) - 1);
        if (V == 1 || kPacked || rows.packed)
            return {((tile << log_lanes) + lane) * V};
        return {(tile << log_lanes) * V + lane, 1U << log_lanes};
    }
};

// Puts a thread's results in one row of the output.
template <class Op, int V, bool kPacked = false, bool kRotated = false>
__device__ __forceinline__ void put_columns(const Output &output, const Rows &rows, uint64_t row,
                                            Columns columns, const typename Op::Acc (&acc)[V],
                                            uint64_t count)
{
    auto put = [&](uint32_t column, const auto &some) {
        if constexpr (std::is_same_v<Op, RankedExtreme>)
            Op::put(output, row * uint32_t(rows.cols) + column, some, count);
        else
            output.put<Op>(row * uint32_t(rows.cols) + column, some, count);
    };
    if (V == 1 || kPacked || rows.packed) {
        if (columns.first < uint32_t(rows.cols))
            put(columns.first, acc);
    } else if constexpr (!std::is_same_v<Op, RankedExtreme>) {
        uint64_t start = row * uint32_t(rows.cols);
        auto at = [&](int j) {
            return kRotated ? start + rows.rotated(columns.first + j * columns.step)
                            : start + columns.first + j * columns.step;
        };
        output.put_each<Op>(at, acc, count, [&](int j) {
            return columns.first + j * columns.step < uint32_t(rows.cols);
        });
    } else {
#pragma unroll
        for (int j = 0; j < V; j++) {
            typename Op::Acc one[1] = {acc[j]};
            if (uint32_t column = columns.first + j * columns.step; column < uint32_t(rows.cols))
                put(kRotated ? rows.rotated(column) : column, one);
        }
    }
}

// The entry at a sorted or contiguous place, or UINT32_MAX for a place from `end` on.
__device__ inline uint32_t entry_at(const Groups &groups, uint32_t place, uint32_t end)
{
    if (place >= end)
        return UINT32_MAX;
    if (!groups.sorted)
        return place;
    return *reinterpret_cast<const uint32_t *>(groups.sorted + place) & ~(~0U << groups.shift);
}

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

    __device__ Lookup(const Rows &rows, uint32_t number, bool present, BadGather &bad,
                      bool reads_weight = true)
        : entry(number), row(number), weight(0), live(present)
    {
        if (reads_weight && rows.weights && live)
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

// Calls `use` with a pointer to x, whose type is not known until run time.
template <class A, int V, class Use>
__device__ __forceinline__ void with_rows(const Rows &rows, Use use)
{
    if constexpr (V * sizeof(A) > 16)
        HalfDtypes::with_pointer(rows.x, use);
    else
        with_pointer<A, V>(rows.x, use);
}

// Among each set of `lanes` lanes, loads the thread's columns of the rows that lanes `first` to
// `first + U - 1` name as their `own_row`. Row u reads as zeros unless bit u of `live` is set.
template <bool kRotated = false, class T, int V, int U>
__device__ __forceinline__ void load_rows(const T *x, const Rows &rows, bool packed,
                                          Columns columns, uint32_t own_row, unsigned lanes,
                                          unsigned first, unsigned live, Pack<T, V> (&raw)[U])
{
    auto row_bytes = uint32_t(rows.cols * sizeof(T));
    auto address = [&](int u, uint32_t column) {
        uint32_t row = __shfl_sync(kAllLanes, own_row, first + u, lanes);
        return reinterpret_cast<const T *>(reinterpret_cast<const char *>(x + column) +
                                           uint64_t{row} * row_bytes);
    };
    if (V == 1 || packed) {
#pragma unroll
        for (int u = 0; u < U; u++)
            raw[u] = load_if<T, V>(live >> u & 1, address(u, columns.first));
    } else {
#pragma unroll
        for (int u = 0; u < U; u++) {
            const T *row = address(u, 0);
            // A column past the row's end reads the last one, which saves a test for each load.
#pragma unroll
            for (int j = 0; j < V; j++) {
                uint32_t column = min(columns.first + j * columns.step, uint32_t(rows.cols) - 1);
                if constexpr (kRotated)
                    column = rows.rotated(column);
                raw[u].at[j] = load_if<T, 1>(live >> u & 1, row + column).at[0];
            }
        }
    }
}

// The moments of the values whose bits are set in `live`. Two passes over a batch take one
// division, where combining the values one by one would take one for each.
template <int U>
__device__ __forceinline__ Moments::Acc moments_of(const double (&values)[U], unsigned live)
{
    double origin = 0;
#pragma unroll
    for (int u = 0; u < U; u++)
        origin = live >> u & 1 ? values[u] : origin;
    double sum = 0;
#pragma unroll
    for (int u = 0; u < U; u++)
        if (live >> u & 1)
            sum += values[u] - origin;
    int count = __popc(live & ((1U << U) - 1));
    Moments::Acc acc{double(count), origin + sum * __drcp_rn(max(count, 1)), 0};
#pragma unroll
    for (int u = 0; u < U; u++)
        if (live >> u & 1)
            acc.squares += (values[u] - acc.mean) * (values[u] - acc.mean);
    return acc;
}

// Folds into `acc` the rows that load_rows() reads, given the same parameters.
template <class Op, class Stored, int V, int U>
__device__ __forceinline__ void
fold_looked_up(const OpParams &params, const Rows &rows, Columns columns,
               const Lookup<typename Op::Value> &own, unsigned lanes, unsigned first, unsigned live,
               typename Op::Acc (&acc)[V])
{
    using A = typename Op::Value;
    constexpr bool kAny = std::is_same_v<Stored, AnyStored>;
    auto read = [&](auto *x) {
        using T = std::remove_pointer_t<decltype(x)>;
        bool has_weights = kAny ? bool(rows.weights) : std::is_same_v<Stored, Weighted<T>>;
        Pack<T, V> raw[U];
        load_rows<kIsRotated<Stored>>(x, rows, !kAny || rows.packed, columns, own.row, lanes, first,
                                      live, raw);
        [[maybe_unused]] A weighted[U];
#pragma unroll
        for (int u = 0; u < U; u++) {
            A weight = 1;
            if (has_weights) {
                weight = shuffle_from(own.weight, first + u, lanes);
                weight = live >> u & 1 ? weight : 0;
            }
            [[maybe_unused]] uint64_t position = 0;
            if constexpr (kTakesPositions<Op>)
                position = shuffle_from(own.entry, first + u, lanes);
#pragma unroll
            for (int j = 0; j < V; j++) {
                auto value = convert<A>(raw[u].at[j]);
                // A row that is not live reads as zeros. The multiply-add is explicit, so that
                // every variant rounds alike.
                if constexpr (std::is_same_v<Op, Sum<A>> && !std::is_integral_v<A>)
                    acc[j] = fma(weight, value, acc[j]);
                else if constexpr (std::is_same_v<Op, Moments>)
                    weighted[u] = __dmul_rn(weight, value);
                else if (live >> u & 1)
                    acc[j] = Op::combine(
                        acc[j], Op::lift(params,
                                         has_weights ? apply_weight<Op>(weight, value, rows.x.dtype)
                                                     : value,
                                         position));
            }
        }
        if constexpr (std::is_same_v<Op, Moments>) {
            static_assert(V == 1);
            acc[0] = Op::combine(acc[0], moments_of(weighted, live));
        }
    };
    if constexpr (kAny)
        with_rows<A, V>(rows, read);
    else
        read(typed_data(rows.x, Stored{}));
}

// The same through a RowBuffer.
template <class Op, int V, int U, class A = typename Op::Value>
__device__ __forceinline__ void fold_buffered(const OpParams &params, const Rows &rows,
                                              Columns columns, const Lookup<A> &own, unsigned lanes,
                                              unsigned first, unsigned live, A (&acc)[V])
{
    HalvesBuffer<Op, V, U> buffer(columns.first, lanes);
    buffer.request(static_cast<const HalfWord *>(rows.x.data), rows, own.row, own.weight, first,
                   live);
    buffer.await();
    auto fold = [&](auto *x) {
        buffer.template fold<std::remove_pointer_t<decltype(x)>>(params, rows, live % (1U << U),
                                                                 acc);
    };
    HalfDtypes::with_pointer(rows.x, fold);
}

// The same with SkipNan, for which a row that is not live reads as NaN.
template <int U>
__device__ __forceinline__ void fold_skipping_nan(const OpParams &params, const Rows &rows,
                                                  Columns columns, const Lookup<double> &own,
                                                  unsigned lanes, unsigned first, unsigned live,
                                                  SkipNan::Acc &acc)
{
    double values[U];
    auto read = [&](auto *x) {
        Pack<std::remove_pointer_t<decltype(x)>, 1> raw[U];
        load_rows(x, rows, true, columns, own.row, lanes, first, live, raw);
#pragma unroll
        for (int u = 0; u < U; u++)
            values[u] = live >> u & 1 ? convert<double>(raw[u].at[0]) : NAN;
    };
    skip_nan::Dtypes::with_pointer(rows.x, read);
    if (rows.weights) {
#pragma unroll
        for (int u = 0; u < U; u++)
            values[u] = apply_weight<SkipNan>(shuffle_from(own.weight, first + u, lanes), values[u],
                                              rows.x.dtype);
    }
    acc = SkipNan::combine(acc, skip_nan::fold(params, [&](auto use) {
#pragma unroll
                               for (int u = 0; u < U; u++)
                                   use(values[u], skip_nan::chooses(params.op)
                                                      ? shuffle_from(own.entry, first + u, lanes)
                                                      : 0);
                           }));
}

// The same for a sum with a weight for each head, which each lane reads for itself.
template <int V, int U>
__device__ __forceinline__ void sum_by_heads(const Rows &rows, Columns columns, uint32_t head,
                                             const Lookup<float> &own, unsigned lanes,
                                             unsigned first, unsigned live, float (&acc)[V])
{
    with_rows<float, V>(rows, [&](auto *x) {
        using T = std::remove_pointer_t<decltype(x)>;
        Pack<T, V> raw[U];
        load_rows(x, rows, rows.packed, columns, own.row, lanes, first, live, raw);
        const T *weights = static_cast<const T *>(rows.weights.data) + head;
        T weight[U];
#pragma unroll
        for (int u = 0; u < U; u++) {
            uint64_t entry = shuffle_from(own.entry, first + u, lanes);
            weight[u] = load_if<T, 1>(live >> u & 1, weights + entry * rows.heads).at[0];
        }
#pragma unroll
        for (int i = 0; i < U * V; i++)
            acc[i % V] = fma(convert<float>(weight[i / V]), convert<float>(raw[i / V].at[i % V]),
                             acc[i % V]);
    });
}

// Does what fold_places() does, for rows that are `lanes` lanes wide. The whole warp must call it.
template <class Op, class Stored, int V, int U>
__device__ __forceinline__ Partial<Op, V>
fold_wide_places(const OpParams &params, const Rows &rows, const Groups &groups, uint32_t first,
                 uint32_t end, unsigned stride, unsigned lanes, Columns columns, BadGather &bad)
{
    using A = typename Op::Value;
    constexpr bool kByHead = std::is_same_v<Stored, WeightedByHead>;
    constexpr bool kBuffers = std::is_same_v<Stored, Buffered>;
    [[maybe_unused]] uint32_t head = kByHead ? columns.first / rows.head_cols : 0;
    unsigned member = threadIdx.x & (lanes - 1);
    auto partial = Partial<Op, V>::empty();
    uint32_t count = 0;
    uint32_t place = first + member * stride;
    for (uint32_t entry = entry_at(groups, place, end); __any_sync(kAllLanes, place < end);) {
        Lookup<A> own(rows, entry, entry < uint32_t(groups.entries), bad, !kByHead);
        place += lanes * stride;
        entry = entry_at(groups, place, end);
        unsigned live = __ballot_sync(kAllLanes, own.live) >> (lane_number() - member) &
                        kAllLanes >> (kWarp - lanes);
        count += __popc(live);
        if (!kBuffers && columns.first >= uint32_t(rows.cols))
            live = 0;

        auto batch = Partial<Op, V>::empty();
#pragma unroll 1
        for (unsigned step = 0; __any_sync(kAllLanes, live); step += U, live >>= U)
            if constexpr (kByHead)
                sum_by_heads<V, U>(rows, columns, head, own, lanes, step, live, batch.acc);
            else if constexpr (kBuffers)
                fold_buffered<Op, V, U>(params, rows, columns, own, lanes, step, live, batch.acc);
            else if constexpr (std::is_same_v<Op, SkipNan>)
                fold_skipping_nan<U>(params, rows, columns, own, lanes, step, live, batch.acc[0]);
            else
                fold_looked_up<Op, Stored, V, U>(params, rows, columns, own, lanes, step, live,
                                                 batch.acc);
        partial.add(batch);
    }
    partial.count = count;
    return partial;
}

} // namespace gr
