// Judging from a sample whether an index is spread evenly over its groups.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Adds the launches that set `*is_uneven` if the index is about sorted anywhere, or if a group is
// far more frequent than the average. They look at `samples` of its entries, and otherwise leave
// the flag as it is. They also set it after a failed step of a chain, as Builder::unless()
// requires.
void test_evenness(Builder &builder, const Job &job, uint64_t samples, uint32_t *is_uneven);

} // namespace gr
