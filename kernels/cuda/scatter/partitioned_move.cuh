// The first step of the partitioned scatter sum.
#pragma once

#include "kernels/cuda/scatter/partitioned_args.cuh"

namespace gr::partitioned {

// Sends rows of W values of type T to their partitions, in packets of type Sent. A value that does
// not fit that type is added by an atomic. This completes `args` for sum_partitions().
template <class T, int W, class Sent = T>
void move_to_partitions(Builder &builder, PartitionedArgs &args);

} // namespace gr::partitioned
