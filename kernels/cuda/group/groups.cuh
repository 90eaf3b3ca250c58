// How a job's entries divide into groups.
//
// An entry is one element of the job's index, or one row if the job has no index. A place is a
// position in an order of the entries in which each group is contiguous. With offsets or lengths
// the entries are in such an order already, so places and entries are the same. An index must be
// sorted.
#pragma once

#include "kernels/cuda/core/values.cuh"

namespace gr {

constexpr uint64_t kDropped = UINT64_MAX;

// `entries` places, divided into `count` runs. Each place is an entry, or names one if `sorted` is
// set.
struct Groups {
    Values offsets;         // absent: every run has `length` places, which is otherwise 0
    const uint64_t *sorted; // group << shift | entry, by rising group; then kDropped
    uint64_t count, entries, length;
    unsigned shift;

    __device__ uint64_t entry_in(uint64_t word) const { return word & ~(UINT64_MAX << shift); }
};

} // namespace gr
