// Plans. A plan is an index that has been sorted by group. Its memory holds one 64-bit word for
// each entry, as in Groups::sorted, followed by the offset at which each group begins.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// Takes the scratch memory for a plan of `count` groups, and leaves it to the caller to fill.
Groups scratch_plan(Builder &builder, uint64_t entries, uint64_t count);

// Returns the groups of a plan.
Groups groups_of_plan(const gpureduce_array &plan);

// Returns the groups of the job's index. A plan is used as it is. Any other index is sorted into
// scratch memory, stably if the job is deterministic.
Groups sorted_groups(Builder &builder, const Job &job, uint32_t index_fault);

// Sorts the job's index stably into the plan that is the job's `out`.
void make_plan(Builder &builder, const Job &job, uint32_t index_fault);

} // namespace gr
