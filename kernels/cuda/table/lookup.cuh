// How a lookup is described to the device, for its own kernels and for the daemon's mailboxes.
//
// Bags are numbered across the tables, as `lengths` is when it is read flat. A block pools one band
// of the columns of some consecutive bags.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/table/stored_rows.cuh"

namespace gr::lookup {

constexpr unsigned kThreads = 256;

// A batch is the bags whose offsets and tables a block has in shared memory at one time.
constexpr unsigned kMaxBatchBags = kThreads, kMaxBatchTables = 17;

// So many consecutive bags are one batch wherever they start, if each table has `table_bags`.
constexpr uint32_t batch_bags_of(uint64_t table_bags)
{
    return uint32_t(min<uint64_t>(kMaxBatchBags, (kMaxBatchTables - 1) * table_bags));
}

// A table's descriptor.
struct Table {
    const void *data; // Its rows, or its anchor if it is keyed.
    uint64_t rows;
    uint32_t out_col; // Its first column in `out`.
    uint32_t cols : 24, dtype : 7, is_keyed : 1;
};

// The ids of a large lookup are cut into pieces of equal size, and those that lie wholly in one bag
// are pooled first, each by a block of its own. That bounds the work of the block that has the bag.
struct Pieces {
    // A result for each piece and band, or null if the lookup has no pieces. See Pooled.
    float *rows, *masses;
    uint32_t cols; // The width of `rows`, which is a multiple of 4.
    uint32_t log_size;
};

struct Lookup {
    Values ids, weights, out;
    // A block finds its bags in the offsets if there are some, and otherwise by adding up the
    // lengths. With neither, each bag has `bag_length` ids.
    Groups bags;
    Values lengths;
    uint64_t bag_length;
    uint64_t table_bags; // The bags of each table, which are the rows of `out`.
    int64_t padding;
    uint32_t out_cols, bands;
    uint32_t flags;
    gpureduce_operator op;
    bool out_is_packed; // Each row of `out` is aligned for packs of four.
    Pieces pieces;
    // So many of the first lengths have been added up already, to this total. It exceeds the number
    // of ids if one of them is out of range.
    uint64_t added_lengths, added_total;
};

// The widest of a job's tables, in values and in bytes.
struct Widest {
    uint64_t cols, row_bytes;

    uint32_t bands() const { return uint32_t(divide_up(cols, kBandCols)); }
};

Widest widest_of(const gpureduce_job &job);

// The lookup of a job, with neither offsets nor pieces.
Lookup lookup_of(const Job &job);

// Writes a Table for each array.
void describe_tables(void *descriptors, const gpureduce_array *arrays, size_t count);

} // namespace gr::lookup
