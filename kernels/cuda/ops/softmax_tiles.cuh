// The softmax of rows, columns or contiguous groups that are short enough for shared memory.
#pragma once

#include "kernels/cuda/core/tile.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// Normalises each row or column of `x`, which is the job's and is not empty, into the job's `out`.
// Returns false, and adds no launch, if a tile cannot hold them or x has integers.
bool softmax_short_lines(Builder &builder, const Job &job, const Matrix &x, bool per_row);

// The groups that a launch has left for a later one. By default those are all of them.
struct Leftovers {
    uint32_t *any;  // Whether there are some.
    uint8_t *bands; // For each band of neighbouring groups, whether it is left.
    unsigned band;  // The number of groups in a band.

    __device__ bool are_none() const { return any && !*any; }
    __device__ bool include(uint64_t group) const { return !any || bands[group / band]; }
};

// Normalises those of the job's contiguous groups of one column that suit tiles. It reports no bad
// offsets, but leaves their groups. There must be at least one group and one entry.
Leftovers softmax_short_groups(Builder &builder, const Job &job, const Groups &groups);

} // namespace gr
