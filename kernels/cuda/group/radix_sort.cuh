// Grouping an index by a stable radix sort.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// Whether radix_sort() takes only one launch, and so is faster than partitioning.
bool is_short_index(const Groups &groups);

// Fills the sorted words and the offsets of `groups` from the job's index. Each group's entries
// keep their order. A bad index is reported as `index_fault`, or is dropped silently if that is 0.
void radix_sort(Builder &builder, const Job &job, uint32_t index_fault, const Groups &groups);

} // namespace gr
