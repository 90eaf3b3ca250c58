// The partitioned scatter sum of an output that is only a few times the size of shared memory.
#pragma once

#include "kernels/cuda/scatter/partitioned_args.cuh"

namespace gr::partitioned {

// Adds the entries, which are rows of W values of type T, to the sums. A team of `members` blocks
// takes each range of entries.
template <class T, int W>
void sum_in_teams(Builder &builder, PartitionedArgs args, unsigned members);

} // namespace gr::partitioned
