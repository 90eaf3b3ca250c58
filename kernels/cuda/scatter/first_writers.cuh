// The scatter sum that writes each row of a large output once, from the first few of its entries.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

// The kernels move this many columns at a time, so a row's width must be a multiple of it.
constexpr int kFirstWritersPack = 4;

// Sums f32 rows that have no gather or weights. If x or the sums are not aligned to 16 bytes, it
// falls back on atomics.
void sum_by_first_writers(Builder &builder, const AnyOrderSum &sum);

} // namespace gr
