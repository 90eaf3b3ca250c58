// The last step of the partitioned scatter sum.
#pragma once

#include "kernels/cuda/scatter/partitioned_args.cuh"

namespace gr::partitioned {

// Adds the packets of every partition to the sums. They hold rows of W values of type T.
template <class T, int W>
void sum_partitions(Builder &builder, PartitionedArgs args);

} // namespace gr::partitioned
