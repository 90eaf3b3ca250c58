// A kernel for small float sums over a sorted index.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr::segment {

// Folds the groups and returns true, or adds no launch and returns false if the job is not such a
// sum.
bool fold_small(Builder &builder, const Rows &rows, const Groups &groups, const Output &output);

} // namespace gr::segment
