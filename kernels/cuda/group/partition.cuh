// Grouping an index by radix partitioning, which is faster than a sort but is not stable.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

constexpr uint64_t kMaxPartitionedGroups = 1 << 20;

// Whether the numbers of entries and of groups are within what two passes can partition.
bool can_partition(const Groups &groups);

// Fills the sorted words and the offsets of `groups`, with each group's entries in any order.
// `index` is read twice, so it must not change. A bad index is reported as `index_fault`, or is
// dropped silently if that is 0.
void partition_index(Builder &builder, const Values &index, uint32_t index_fault,
                     const Groups &groups);

} // namespace gr
