// The scatter sum in which each block owns some of the groups.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Whether the job's shape is within what the kernel can hold in shared memory and can address.
bool block_owned_fits(const Job &job);

// Sums float rows into the job's `out` in one launch, and in a fixed order.
void sum_by_block_owners(Builder &builder, const Job &job, uint32_t index_fault);

} // namespace gr
