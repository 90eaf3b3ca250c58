// Putting `gather` into the order of a sorted index, which saves each lookup one indirection.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr {

// Replaces `rows.gather` and `rows.weights` with copies in the order of `groups.sorted`, and sets
// the latter to null. The copy of `gather` has been checked, and holds -1 for a bad value. The
// entries' original positions are lost, so the results must not depend on them.
void reorder_gather(Builder &builder, Rows &rows, Groups &groups);

} // namespace gr
