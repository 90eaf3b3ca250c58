// A scatter with an index for each element is a scatter of one column, in which every element of x
// is an entry and every element of `out` is a group.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

// Returns that scatter, whose index is in scratch memory. Bad values are reported here as
// `index_fault`, and become -1. The new job may report those again, which does no harm, because a
// fault is replaced only by one at a lower position.
Job flatten_elements(Builder &builder, Job job, uint32_t index_fault);

// Turns the positions that the flattened job gave, if it gave any, into those of `job`.
void unflatten_positions(Builder &builder, const Job &job);

// Sums without flattening, with one atomic for each element.
void sum_elements_by_atomics(Builder &builder, const AnyOrderSum &sum);

} // namespace gr
