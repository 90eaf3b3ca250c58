// Segmented reduction, which `segment`, `scatter` and `softmax` are built on.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr {

// Folds the rows of each group into `output`. The work is balanced for any mix of group lengths.
void fold_groups(Builder &builder, Rows rows, Groups groups, const Output &output);

} // namespace gr
