// Pooling the bags of a batch. A team of lanes pools a run of the window's entries, in their order.
// A short bag is one run. A long bag is cut into runs of a fixed length, whose results are then
// pooled in order. So no result depends on how bags are dealt to blocks, or on the alignment of an
// array, and a lookup gives the same bits in a mailbox as in a launch of its own.
#pragma once

#include "kernels/cuda/table/batch.cuh"

namespace gr::lookup {

constexpr unsigned kWarps = kThreads / kWarp;
constexpr unsigned kMaxShortBag = 256, kLongBagRun = 64;

// One column of some pooled rows, and the sum of their entries' masses.
struct Pooled {
    float value, mass;

    static __device__ Pooled empty(gpureduce_operator op)
    {
        return {op == GPUREDUCE_MAX ? Extreme<float>::identity() : 0, 0};
    }

    __device__ void add(gpureduce_operator op, Pooled other)
    {
        value =
            op == GPUREDUCE_MAX ? Extreme<float>::combine(value, other.value) : value + other.value;
        mass += other.mass;
    }

    __device__ float result(gpureduce_operator op) const
    {
        if (op == GPUREDUCE_SUM)
            return value;
        return mass == 0 ? 0 : op == GPUREDUCE_MAX ? value : value / mass;
    }
};

// The shared memory of a block. The methods are called by the whole block, unless they say not.
struct Pooler {
    Batch batch;

    // Pools one band of a batch of bags, and writes the results. table_at(t) gives the descriptor
    // of table t.
    template <class TableAt>
    __device__ __forceinline__ void pool_batch(const LaunchContext &context, const Lookup &lookup,
                                               Span<uint64_t> bags, uint32_t band, TableAt table_at)
    {
        if (!batch.open(context, lookup, bags, band, table_at))
            return;
        bool has_long = false;
        for (unsigned bag = 0; bag < batch.count;) {
            unsigned end = end_of_window(bag);
            if (end > bag)
                pool_short_bags(context, lookup, {bag, end});
            has_long |= end == bag;
            bag = max(end, bag + 1);
        }
        if (has_long)
            pool_long_bags(context, lookup);
    }

    // Adds the rows of some ids of one table to `total`, which in thread c is column c of the band.
    __device__ __forceinline__ void pool_ids(const LaunchContext &context, const Lookup &lookup,
                                             const OpenTable &table, Span<uint64_t> positions,
                                             Pooled &total)
    {
        for (uint64_t at = positions.begin; at < positions.end; at += kWindow) {
            uint64_t end = min(at + kWindow, positions.end);
            batch.resolve(context, lookup, {at, end});
            pool_window(lookup.op, table.format, unsigned(end - at), total);
        }
    }

    // The results of the runs that were pooled last. Each has room for all its team's values.
    alignas(16) float run_values[kThreads * kMaxLaneValues];
    float run_masses[kThreads];
    static_assert(kWindow / kLongBagRun * kBandCols <= kThreads * kMaxLaneValues);

private:
    template <class Reader, bool kIsMax>
    __device__ __forceinline__ void pool_run_as(const RowFormat &format, Span<unsigned> run,
                                                float *values, float *mass) const
    {
        constexpr int kWidth = Reader::kWidth, kValues = Reader::kPacks * kWidth;
        static_assert(kValues <= kMaxLaneValues);
        LaneColumns columns = format.lane_columns(kWidth);
        if (columns.first >= columns.row_cols)
            return;
        Pack<float, kWidth> packs[Reader::kPacks];
        float masses = 0;
#pragma unroll
        for (int i = 0; i < kValues; i++)
            packs[i / kWidth].at[i % kWidth] =
                Pooled::empty(kIsMax ? GPUREDUCE_MAX : GPUREDUCE_SUM).value;
        const Entry *entries = batch.window + run.begin;
#pragma unroll 1
        for (auto left = int(run.length()); left > 0; left -= Reader::kBatch) {
            typename Reader::Loaded loaded[Reader::kBatch];
#pragma unroll
            for (int u = 0; u < Reader::kBatch; u++)
                loaded[u] = Reader::load(u < left ? entries[u].row : nullptr, columns);
            // Without this, the compiler waits for the first row before it has asked for the last.
            __syncwarp(__activemask());
#pragma unroll
            for (int u = 0; u < Reader::kBatch; u++) {
                if (u >= left)
                    break;
                Entry entry = entries[u];
                masses += entry.mass;
#pragma unroll
                for (int i = 0; i < kValues; i++) {
                    float &pooled = packs[i / kWidth].at[i % kWidth];
                    float value = Reader::decode(loaded[u], i / kWidth, i % kWidth);
                    if constexpr (!kIsMax)
                        pooled = fma(entry.weight, value, pooled);
                    else if (entry.mass != 0)
                        pooled = Extreme<float>::combine(pooled, value);
                }
            }
            entries += Reader::kBatch;
        }

#pragma unroll
        for (int p = 0; p < Reader::kPacks; p++)
            *reinterpret_cast<Pack<float, kWidth> *>(values + (columns.at(p) - format.first_col)) =
                packs[p];
        if (columns.first == format.first_col)
            *mass = masses;
    }

    // One team pools a run, and leaves the result in `values` and `mass`.
    __device__ __forceinline__ void pool_run(gpureduce_operator op, const RowFormat &format,
                                             Span<unsigned> run, float *values, float *mass) const
    {
        format.with_reader([&](auto reader) {
            if (op == GPUREDUCE_MAX)
                pool_run_as<decltype(reader), true>(format, run, values, mass);
            else
                pool_run_as<decltype(reader), false>(format, run, values, mass);
        });
    }

    // The end of the short bags, from `first` on, whose ids fit in the window.
    __device__ __forceinline__ unsigned end_of_window(unsigned first) const
    {
        for (unsigned bag = first + lane_number();; bag += kWarp) {
            bool fits = bag < batch.count && batch.ids_of(bag).length() <= kMaxShortBag &&
                        batch.offsets[bag + 1] - batch.offsets[first] <= kWindow;
            if (unsigned misfits = __ballot_sync(kAllLanes, !fits))
                return bag - lane_number() + __ffs(int(misfits)) - 1;
        }
    }

    // One warp writes the results of `count` bags, with neighbouring lanes at neighbouring
    // addresses. The teams' own order would cut writes to host memory into small packets.
    template <int V>
    static __device__ __forceinline__ void
    put_results(const Lookup &lookup, const RowFormat &format, uint64_t first, unsigned count,
                const float *values, const float *masses)
    {
        unsigned log_values = format.log_team_values;
#pragma unroll 1
        for (unsigned i = lane_number() * V; i < count << log_values; i += kWarp * V) {
            unsigned bag = i >> log_values;
            unsigned column = i - (bag << log_values);
            if (column >= format.cols)
                continue;
            auto pooled = *reinterpret_cast<const Pack<float, V> *>(values + i);
            float results[1][V];
#pragma unroll
            for (int j = 0; j < V; j++)
                results[0][j] = Pooled{pooled.at[j], masses[bag]}.result(lookup.op);
            auto at = [&](int, int j) {
                return first + uint64_t{bag} * lookup.out_cols + column + j;
            };
            store(lookup.out, true, at, Always{}, results);
        }
    }

    static __device__ uint64_t first_result(const Lookup &lookup, const OpenTable &table,
                                            unsigned bag)
    {
        return (table.out_row + (bag - table.bags.begin)) * lookup.out_cols + table.out_col;
    }

    // A warp's turn is as many bags of one table as it has teams. Turns are numbered across the
    // tables, so that tables with few bags are read side by side.
    struct Turn {
        const OpenTable *table; // This is null after the last turn.
        Span<unsigned> bags;
    };

    __device__ __forceinline__ Turn find_turn(Span<unsigned> bags, unsigned number) const
    {
#pragma unroll 1
        for (const OpenTable *table = batch.tables; bags.begin < bags.end; table++) {
            unsigned end = max(bags.begin, min(bags.end, table->bags.end));
            unsigned log_teams = 5 - table->format.log_lanes;
            unsigned teams = 1U << log_teams;
            unsigned turns = table->format.cols ? (end - bags.begin + teams - 1) >> log_teams : 0;
            if (unsigned first = bags.begin + number * teams; number < turns)
                return {table, {first, min(first + teams, end)}};
            number -= turns;
            bags.begin = end;
        }
        return {};
    }

    // One warp takes a turn. The window starts with the ids of bag `first_bag`.
    __device__ __forceinline__ void take_turn(const Lookup &lookup, Turn turn, unsigned first_bag)
    {
        const OpenTable &table = *turn.table;
        const RowFormat &format = table.format;
        unsigned first_thread = threadIdx.x - lane_number();
        float *values = run_values + first_thread * kMaxLaneValues;
        float *masses = run_masses + first_thread;
        unsigned team = lane_number() >> format.log_lanes;
        auto place = [&](unsigned bag) {
            return unsigned(batch.offsets[bag] - batch.offsets[first_bag]);
        };
        if (unsigned bag = turn.bags.begin + team; bag < turn.bags.end)
            pool_run(lookup.op, format, {place(bag), place(bag + 1)},
                     values + (team << format.log_team_values), masses + team);
        __syncwarp();
        uint64_t first = first_result(lookup, table, turn.bags.begin);
        if (lookup.out_is_packed && (table.out_col | format.cols) % 4 == 0)
            put_results<4>(lookup, format, first, turn.bags.length(), values, masses);
        else
            put_results<1>(lookup, format, first, turn.bags.length(), values, masses);
        __syncwarp();
    }

    // Each turn is found afresh, because the readers leave few registers to remember anything in.
    __device__ __forceinline__ void pool_short_bags(const LaunchContext &context,
                                                    const Lookup &lookup, Span<unsigned> bags)
    {
        batch.resolve(context, lookup, {batch.offsets[bags.begin], batch.offsets[bags.end]});
        for (unsigned number = threadIdx.x / kWarp;; number += kWarps) {
            Turn turn = find_turn(bags, number);
            if (!turn.table)
                break;
            take_turn(lookup, turn, bags.begin);
        }
        __syncthreads();
    }

    // Adds the window's first `count` entries to `total`.
    __device__ __forceinline__ void pool_window(gpureduce_operator op, const RowFormat &format,
                                                unsigned count, Pooled &total)
    {
        unsigned runs = (count + kLongBagRun - 1) / kLongBagRun;
        unsigned log_values = format.log_team_values;
        for (unsigned run = threadIdx.x >> format.log_lanes; run < runs;
             run += kThreads >> format.log_lanes)
            pool_run(op, format, {run * kLongBagRun, min((run + 1) * kLongBagRun, count)},
                     run_values + (run << log_values), run_masses + run);
        __syncthreads();
        if (threadIdx.x < format.cols) {
            Pooled window = Pooled::empty(op);
            for (unsigned run = 0; run < runs; run++)
                window.add(op, {run_values[(run << log_values) + threadIdx.x], run_masses[run]});
            total.add(op, window);
        }
    }

    // Adds the results of some pieces to `total`, as if they were the rows of an f32 table.
    __device__ __forceinline__ void pool_pieces(const Lookup &lookup, Span<uint64_t> numbers,
                                                Pooled &total)
    {
        const Pieces &pieces = lookup.pieces;
        pdl_wait(); // The kernel that pools the pieces may still be running.
        RowFormat format = RowFormat::of(pieces.rows, GPUREDUCE_F32, pieces.cols, 0);
        for (uint64_t first = numbers.begin; first < numbers.end; first += kWindow) {
            auto count = unsigned(min<uint64_t>(kWindow, numbers.end - first));
            for (unsigned i = threadIdx.x; i < count; i += kThreads) {
                uint64_t at = (first + i) * lookup.bands + batch.band;
                batch.window[i] = Entry::of(pieces.rows + at * pieces.cols, 1, pieces.masses[at]);
            }
            __syncthreads();
            pool_window(lookup.op, format, count, total);
        }
    }

    // Pools the ids before and after the bag's whole pieces, and then those pieces' results.
    __device__ __forceinline__ void pool_long_bag(const LaunchContext &context,
                                                  const Lookup &lookup, const OpenTable &table,
                                                  unsigned bag)
    {
        Span<uint64_t> ids = batch.ids_of(bag);
        unsigned shift = lookup.pieces.log_size;
        Span<uint64_t> pieces{(ids.begin + (1U << shift) - 1) >> shift, ids.end >> shift};
        bool has_pieces = lookup.pieces.rows && pieces.begin < pieces.end;
        Span<uint64_t> covered{has_pieces ? pieces.begin << shift : ids.end,
                               has_pieces ? pieces.end << shift : ids.end};
        Pooled total = Pooled::empty(lookup.op);
#pragma unroll 1
        for (int side = 0; side < 2; side++)
            pool_ids(context, lookup, table,
                     {side ? covered.end : ids.begin, side ? ids.end : covered.begin}, total);
        if (has_pieces)
            pool_pieces(lookup, pieces, total);
        if (threadIdx.x < table.format.cols)
            store_one(lookup.out, first_result(lookup, table, bag) + threadIdx.x,
                      total.result(lookup.op));
    }

    // This is not inlined, or it would take registers from the loops over short bags.
    __device__ __noinline__ void pool_long_bags(const LaunchContext &context, const Lookup &lookup)
    {
        __builtin_assume(__isShared(this));
        const OpenTable *table = batch.tables;
        for (unsigned bag = 0; bag < batch.count; bag++) {
            while (bag >= table->bags.end)
                table++;
            if (table->format.cols && batch.ids_of(bag).length() > kMaxShortBag)
                pool_long_bag(context, lookup, *table, bag);
        }
    }
};

} // namespace gr::lookup
