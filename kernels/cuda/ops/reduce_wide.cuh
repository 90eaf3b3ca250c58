// Folding the columns of a large and wide matrix, with a thread for each.
#pragma once

#include "kernels/cuda/core/operators.cuh"
#include "kernels/cuda/core/tile.cuh"

namespace gr {

// The number of pieces into which fold_wide_columns() cuts each column, or 0 if the job does not
// suit it.
uint64_t wide_column_pieces(const Matrix &x, const Output &output);

// `output` has one row of results for each piece.
void fold_wide_columns(Builder &builder, const Matrix &x, const Output &output);

} // namespace gr
