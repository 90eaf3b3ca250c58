// Folding groups of a few rows each, such as short embedding bags.
#pragma once

#include "kernels/cuda/segment/layout.cuh"

namespace gr::segment {

// `width` is the number of columns that a thread loads at once.
bool suits_short_groups(const Rows &rows, const Groups &groups, unsigned width);

// Folds the groups of up to layout.longest_short entries. The segment kernel must have run first
// with that layout, to check the offsets and fold the other groups.
template <class Op, int V>
void fold_short_groups(Builder &builder, Rows rows, const Groups &groups, Output output,
                       const Layout &layout);

} // namespace gr::segment
