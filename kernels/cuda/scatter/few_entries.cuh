// Accumulating a few entries into a large array, in one launch and with no accumulators.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

constexpr uint64_t kFewEntries = 1024;

// The job must accumulate, and have an index of at most kFewEntries that is not a plan.
void accumulate_few(Builder &builder, const Job &job, uint32_t index_fault);

} // namespace gr
