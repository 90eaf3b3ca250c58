// The scatter sum by atomics, which the other sums in any order also fall back on.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

// Clears the sums and adds every entry to them.
void sum_by_atomics(Builder &builder, const AnyOrderSum &sum);

// Does the same, except that it only clears the sums if `choice` turns out to be for partitions.
void sum_by_atomics_unless(Builder &builder, const AnyOrderSum &sum, SampleChoice choice);

// Adds to the sums, without clearing them, the entries whose value in `index` is not negative. The
// job must have aligned f32 rows whose width is a multiple of 4, and no gather or weights.
void add_rest_by_atomics(Builder &builder, const AnyOrderSum &sum, const Values &index);

} // namespace gr
