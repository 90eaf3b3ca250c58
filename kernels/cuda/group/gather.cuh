// Copying the rows, or the single elements, that an index names.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Adds the launches of a gather. A bad index is reported as `index_fault`, unless that is 0, and
// gives the job's fill value.
void gather(Builder &builder, const Job &job, uint32_t index_fault);

} // namespace gr
