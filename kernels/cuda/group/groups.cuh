// How a job's entries divide into groups.
//
// An entry is one element of the job's index, or one row if the job has no index. A place is a
// position in an order of the entries in which each group is contiguous. With offsets or lengths
// the entries are in such an order already, so places and entries are the same. An index must be
// sorted.
#pragma once

#include "kernels/cuda/core/values.cuh"

namespace gr {

// The sorted word of an entry that was dropped for a bad index. It sorts after all others.
constexpr uint64_t kDropped = UINT64_MAX;

// `entries` places, divided into `count` contiguous groups.
struct Groups {
    // Group g has the places from offsets[g] up to offsets[g + 1]. If this is absent, every group
    // has `length` places. Otherwise `length` is 0.
    Values offsets;
    // If not null, each place has a word here, which is group << shift | entry. The words are in
    // order of group, and end with kDropped for each dropped entry. If null, place p is entry p.
    const uint64_t *sorted;
    uint64_t count, entries, length;
    unsigned shift;

    __device__ uint64_t entry_in(uint64_t word) const { return word & ~(UINT64_MAX << shift); }
};

} // namespace gr
