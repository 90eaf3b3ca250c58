// Turning the rows of a job's x into the bytes that a table stores.
#pragma once

#include "kernels/cuda/group/leaders.cuh"

namespace gr {

// Points the job at a copy of x in another float type, unless x has that type already.
void convert_x(Builder &builder, Job &job, gpureduce_dtype dtype);

// Returns the rows of x in the type of `out`. A quantised row that has no finite scale and bias is
// reported, unless its id is not valid.
Values encode_rows(Builder &builder, Job &job, const Ids &ids);

} // namespace gr
