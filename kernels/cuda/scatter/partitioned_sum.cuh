// The last step of the partitioned scatter sum.
#pragma once

#include "kernels/cuda/scatter/partitioned_args.cuh"

namespace gr::partitioned {

// Adds the packets of every partition to the sums. W is the number of columns.
template <int W>
void sum_partitions(Builder &builder, PartitionedArgs args);

} // namespace gr::partitioned
