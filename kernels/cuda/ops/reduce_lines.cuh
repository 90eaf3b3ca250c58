// Folding each row, or each column, of a matrix.
#pragma once

#include "kernels/cuda/core/tile.cuh"

namespace gr {

void fold_lines(Builder &builder, const Matrix &x, bool per_row, const Output &output);

} // namespace gr
