// The general variant of the segment kernel for rows that are several lanes wide.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr::segment {

// Folds the groups one element to a lane. The job must pass suits_wide().
void fold_wide(Builder &builder, const Rows &rows, const Groups &groups, const Output &output);

} // namespace gr::segment
