// Folding contiguous groups of wide rows with a thread for each element of the output.
#pragma once

#include "kernels/cuda/segment/layout.cuh"

namespace gr::segment {

bool suits_columnwise(const Rows &rows, const Groups &groups);

// Folds the groups of up to `longest` entries. The segment kernel must have run first, to check the
// offsets and fold the other groups. The results have the same bits as those of
// fold_short_groups(), so alignment may choose between the two.
template <class Op>
void fold_columnwise(Builder &builder, const Rows &rows, const Groups &groups, const Output &output,
                     uint32_t longest);

} // namespace gr::segment
