// A long sum or mean of narrow rows by an evenly spread index, by atomics on padded rows.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// How the padded rows are laid out. They are made of cells, each of which holds one sum.
struct Padding {
    gpureduce_dtype dtype; // That of the cells.
    unsigned cells;        // A cell for each column, and one more if the entries are counted.
    unsigned pitch;        // The cells from one row to the next.
    unsigned sectors;      // The memory sectors that a row touches.
    uint64_t copies;       // The rows for each group.
    uint64_t passes; // The passes over the index, each for as many groups as the L2 cache holds.
};

// Whether the kernels can take the job. Its x and index must be plain arrays on the device. They
// take none with more groups than entries, since draining its rows would cost more than adding to
// them.
bool padded_fits(const Job &job);

// The job must pass padded_fits().
Padding padding_of(const Job &job);

// Adds the launches that attempt the job, and returns a flag for Builder::unless(). If that is zero
// they have declined the job, and `out` may hold anything. They report no fault, but decline an
// index that has one.
const uint32_t *attempt_padded(Builder &builder, const Job &job, uint32_t index_fault);

} // namespace gr
