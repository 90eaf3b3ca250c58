// The softmax of contiguous groups of one column, which reads most groups only once.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// The groups must have been checked, and must have at least one entry in all.
void softmax_flat(Builder &builder, const Values &x, const Values &out, const Groups &groups);

} // namespace gr
