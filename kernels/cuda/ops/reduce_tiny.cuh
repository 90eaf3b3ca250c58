// Folding rows of a few 16-bit values.
#pragma once

#include "kernels/cuda/core/operators.cuh"
#include "kernels/cuda/core/tile.cuh"

namespace gr {

// Returns false, and adds no launch, if the job does not suit.
bool fold_tiny_rows(Builder &builder, const Matrix &x, const Output &output);

} // namespace gr
