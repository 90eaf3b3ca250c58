// A long scatter of narrow rows, by any operator that gives no positions.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

// The number of passes that the job's entries take before they are folded, or -1 if the job is too
// large. The job must have at least one entry, group and column, and rows of at most 64 bytes.
int bucket_passes(const Job &job);

// The job must have no plan, gather or weights, and its x and index must be on the device.
void fold_by_buckets(Builder &builder, const Job &job, uint32_t index_fault, const Output &output);

// The same for a sum, which is left to atomics if a sample shows the index to be about sorted.
void sum_by_buckets(Builder &builder, const AnyOrderSum &sum);

} // namespace gr
