// The variants of the segment kernel that use vector loads.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr::segment {

// Folds the groups and returns true, or adds no launch and returns false if the operator or the
// width of the rows has no such variant. The job must pass suits_wide().
bool fold_packed(Builder &builder, const Rows &rows, const Groups &groups, const Output &output);

// The same for groups that suit fold_columnwise().
bool fold_by_columns(Builder &builder, const Rows &rows, const Groups &groups,
                     const Output &output);

// The same for rows with a weight for each head.
bool fold_heads(Builder &builder, const Rows &rows, const Groups &groups, const Output &output);

// The same for long groups of one column.
bool fold_flat(Builder &builder, const Rows &rows, const Groups &groups, const Output &output);

} // namespace gr::segment
