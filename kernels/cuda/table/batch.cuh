// A batch of a lookup's bags in shared memory: where each bag's ids lie, where each table's rows
// lie, and which rows a window of the ids names. Every method is called by the whole block.
//
// Each length and each id is read once and then checked, so a client that rewrites them can change
// only its own result.
#pragma once

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/table/key_index.cuh"
#include "kernels/cuda/table/lookup.cuh"

namespace gr::lookup {

constexpr int kWindowEach = 4;
constexpr unsigned kWindow = kWindowEach * kThreads;

// An id and its weight. Once resolved, the entry of an id that does not count is all zero.
struct alignas(16) Entry {
    union {
        int64_t id;      // until it is resolved
        const char *row; // Null stands for a row of zeros.
    };
    float weight;
    float mass; // What the id adds to the divisor of a mean.

    static __device__ Entry of(const void *row, float weight, float mass)
    {
        Entry entry{{}, weight, mass};
        entry.row = static_cast<const char *>(row);
        return entry;
    }
};

// A table as one batch reads it. A keyed table stays in the block that its anchor led to.
struct OpenTable {
    const char *rows;
    uint64_t row_count;
    KeyIndex index;
    bool is_keyed;
    uint32_t row_bytes, out_col;
    RowFormat format;
    Span<unsigned> bags; // Which of the batch's bags are this table's.
    uint64_t out_row;    // The row of `out` for the first of those.

    __device__ __forceinline__ const char *find(int64_t id) const
    {
        uint64_t row = is_keyed ? index.find(id) : uint64_t(id);
        return row < row_count ? rows + row * row_bytes : nullptr;
    }
};

struct Batch {
    Entry window[kWindow];
    uint64_t offsets[kMaxBatchBags + 1]; // They never fall, and never pass the number of ids.
    OpenTable tables[kMaxBatchTables];
    uint64_t warp_sums[2][kThreads / kWarp];
    uint32_t count, band, first_table;

    __device__ Span<uint64_t> ids_of(unsigned bag) const
    {
        return {offsets[bag], offsets[bag + 1]};
    }

    // Loads the batch of those bags, and returns whether any of its tables reaches into the band.
    // table_at(t) gives the descriptor of table t.
    template <class TableAt>
    __device__ __forceinline__ bool open(const LaunchContext &context, const Lookup &lookup,
                                         Span<uint64_t> bags, uint32_t which_band, TableAt table_at)
    {
        if (threadIdx.x == 0) {
            count = uint32_t(bags.length());
            band = which_band;
        }
        bool has_columns =
            threadIdx.x < kMaxBatchTables && open_table(lookup, bags, which_band, table_at);
        if (lookup.lengths && !lookup.bags.offsets)
            add_up_lengths(context, lookup, bags);
        else
            for (unsigned i = threadIdx.x; i <= bags.length(); i += kThreads)
                offsets[i] = lookup.bags.offsets
                                 ? load_one<int64_t>(lookup.bags.offsets, bags.begin + i)
                                 : (bags.begin + i) * lookup.bag_length;
        return __syncthreads_or(has_columns);
    }

    // Fills the window with the entries of at most kWindow ids. All of them are loaded before any
    // is used, so ids in host memory cost one trip over the bus.
    __device__ __forceinline__ void resolve(const LaunchContext &context, const Lookup &lookup,
                                            Span<uint64_t> positions)
    {
        auto length = unsigned(positions.length());
        auto place = [&](int u) { return threadIdx.x + u * kThreads; };
        auto at = [&](int u) { return positions.begin + place(u); };
        auto has = [&](int u) { return place(u) < length; };
        int64_t ids[kWindowEach];
        float weights[kWindowEach];
        load_each(lookup.ids, at, has, ids);
        if (DtypesOfF32::has(lookup.weights.dtype)) {
            load_each(lookup.weights, at, has, weights);
        } else {
#pragma unroll
            for (int u = 0; u < kWindowEach; u++)
                weights[u] = lookup.weights && has(u)
                                 ? float(static_cast<const double *>(lookup.weights.data)[at(u)])
                                 : 1;
        }
#pragma unroll
        for (int u = 0; u < kWindowEach; u++)
            window[place(u)] = {{ids[u]}, weights[u]};

        unsigned table = 0;
#pragma unroll 1
        for (int u = 0; has(u); u++) {
            while (at(u) >= offsets[tables[table].bags.end])
                table++;
            Entry &entry = window[place(u)];
            entry = resolved(context, lookup, table, at(u), entry.id, entry.weight);
        }
        __syncthreads();
    }

private:
    // Thread t opens the batch's table t, if there is one.
    template <class TableAt>
    __device__ __forceinline__ bool open_table(const Lookup &lookup, Span<uint64_t> bags,
                                               uint32_t which_band, TableAt table_at)
    {
        auto number = uint32_t(bags.begin / lookup.table_bags) + threadIdx.x;
        uint64_t first_bag = number * lookup.table_bags;
        Span<uint64_t> own{max(first_bag, bags.begin),
                           min(first_bag + lookup.table_bags, bags.end)};
        if (own.begin >= own.end)
            return false;
        if (threadIdx.x == 0)
            first_table = number;
        Table table = table_at(number);
        auto dtype = gpureduce_dtype(table.dtype);
        OpenTable &opened = tables[threadIdx.x];
        opened.rows = static_cast<const char *>(table.data);
        opened.row_count = table.rows;
        opened.is_keyed = table.is_keyed;
        if (table.is_keyed) {
            KeyedBlock block = KeyedBlock::from_anchor(table.data);
            opened.rows = block.rows;
            opened.row_count = block.capacity;
            opened.index = block.index;
        }
        opened.row_bytes = uint32_t(gr_row_bytes(dtype, table.cols));
        opened.format = RowFormat::of(opened.rows, dtype, table.cols, which_band);
        opened.out_col = table.out_col + opened.format.first_col;
        opened.bags = {unsigned(own.begin - bags.begin), unsigned(own.end - bags.begin)};
        opened.out_row = own.begin - first_bag;
        return opened.format.cols != 0;
    }

    // Finds the offsets with no help from other blocks, by adding up every length up to the batch's
    // last, and reports the batch's own bad lengths. A length that is out of range counts as one
    // more than all the ids, so no sum wraps around, and every later bag is empty.
    __device__ __forceinline__ void add_up_lengths(const LaunchContext &context,
                                                   const Lookup &lookup, Span<uint64_t> bags)
    {
        constexpr int kEach = 8;
        uint64_t entries = lookup.bags.entries;
        auto capped = [&](int64_t length) { return min(uint64_t(length), entries + 1); };
        uint64_t bag = bags.begin + threadIdx.x;
        int64_t length = bag < bags.end ? load_one<int64_t>(lookup.lengths, bag) : 0;
        uint64_t earlier = threadIdx.x == 0 ? lookup.added_total : 0;
#pragma unroll 1
        for (uint64_t first = lookup.added_lengths + threadIdx.x; first < bags.begin;
             first += kEach * kThreads) {
            auto at = [&](int u) { return first + u * kThreads; };
            int64_t lengths[kEach];
            load_each(
                lookup.lengths, at, [&](int u) { return at(u) < bags.begin; }, lengths);
#pragma unroll
            for (int64_t each : lengths)
                earlier += capped(each);
        }

        uint64_t begin;
        uint64_t unused;
        block_exclusive_sum(earlier, warp_sums[0], begin);
        begin += block_exclusive_sum(capped(length), warp_sums[1], unused);
        if (bag >= bags.end)
            return;
        uint64_t end = begin + capped(length);
        if (threadIdx.x == 0)
            offsets[0] = min(begin, entries);
        offsets[threadIdx.x + 1] = min(end, entries);
        if (begin <= entries)
            check_length(context, bag, int64_t(begin), length, int64_t(entries));
        if (bag + 1 == lookup.bags.count)
            check_total(context, bag + 1, int64_t(end), int64_t(entries));
    }

    __device__ __forceinline__ Entry resolved(const LaunchContext &context, const Lookup &lookup,
                                              unsigned table, uint64_t position, int64_t id,
                                              float weight) const
    {
        if ((lookup.flags & GPUREDUCE_SKIP_PADDING) && id == lookup.padding)
            return {};
        const char *row = tables[table].find(id);
        if (row || (lookup.flags & GPUREDUCE_ZERO_INVALID))
            return Entry::of(row, weight, lookup.op == GPUREDUCE_WEIGHTED_MEAN ? weight : 1);
        if (!(lookup.flags & GPUREDUCE_SKIP_INVALID))
            report(context, GPUREDUCE_FAULT_ABSENT, position, id, first_table + table);
        return {};
    }
};

} // namespace gr::lookup
