// Summing embedding bags: contiguous groups of f32 rows that are gathered and have no weights.
#pragma once

#include "kernels/cuda/segment/layout.cuh"

namespace gr::segment {

// The job's operator must be a sum or a mean of floats.
bool suits_bags(const Rows &rows, const Groups &groups);

// The layout of the segment kernel that follows sum_bags(), to check the offsets and to fold the
// longer bags.
Layout layout_after_bags(const Rows &rows, const Groups &groups);

// Sums the bags of up to `longest` entries. The kernel waits for all earlier ones before it lets
// the next start, so that one may run beside it.
void sum_bags(Builder &builder, Rows rows, const Groups &groups, Output output, uint32_t longest);

} // namespace gr::segment
