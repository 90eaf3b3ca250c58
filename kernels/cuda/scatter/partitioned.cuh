// The scatter sum that first partitions its entries, so that each part can be summed in shared
// memory.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

// Whether the job's shape is within what the kernels can address: rows of one column, or of up to
// three that are summed in f32, and an output that divides into few enough partitions.
bool partitions_fit(const Job &job);

// The number of blocks in a team that reads the same entries, or 0 if the entries are moved to
// their partitions instead. The job must pass partitions_fit().
unsigned team_size(const Job &job);

// Sums rows that have no gather or weights. The card must pass has_large_shared().
void sum_by_partitions(Builder &builder, const AnyOrderSum &sum);

} // namespace gr
