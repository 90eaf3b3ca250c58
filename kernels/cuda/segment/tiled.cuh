// Folding contiguous groups through tiles in shared memory, which suits narrow rows, short groups
// and costly operators.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr::segment {

// Folds the groups and returns true, or adds no launch and returns false if the job is of a kind or
// a size that tiles do not take. The job must pass suits_wide().
bool fold_tiled(Builder &builder, const Rows &rows, const Groups &groups, const Output &output);

} // namespace gr::segment
