// Scanning down the columns of a matrix.
#pragma once

#include "kernels/cuda/core/flat_scan.cuh"

namespace gr {

// Scans each of the `cols` columns over `scan.count` rows. It ignores `scan.period` and
// `scan.readable`.
void scan_columns(Builder &builder, const ScanArgs &scan, uint64_t cols);

} // namespace gr
