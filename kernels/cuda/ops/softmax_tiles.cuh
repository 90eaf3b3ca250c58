// The softmax of rows or columns that are short enough to stay in shared memory.
#pragma once

#include "kernels/cuda/core/tile.cuh"
#include "kernels/cuda/ops/softmax_math.cuh"

namespace gr {

// Normalises each row or column of `x`, which is the job's and is not empty, into the job's `out`.
// Returns false, and adds no launch, if a tile cannot hold them or x has integers.
bool softmax_tiles(Builder &builder, const Job &job, const Matrix &x, bool per_row,
                   SoftmaxForm form);

} // namespace gr
