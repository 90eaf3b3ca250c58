// The general scan, which goes down the columns of a matrix. A flat array is one column.
#pragma once

#include "kernels/cuda/core/tile.cuh"

namespace gr {

// Where the runs of a segmented scan begin. Rows are counted in the direction of the scan.
struct Heads {
    uint64_t period; // A run begins at each multiple of this.
    // If not null, a run also begins at each row i for which bit i % period is set. The bits are
    // followed by zeros, up to head_words().
    const unsigned long long *bits;
};

constexpr uint64_t head_words(uint64_t period)
{
    return period / 64 + 2;
}

struct ColumnScan {
    Matrix x, out;
    OpParams params;
    Heads heads;
    bool exclusive, reverse;
};

void scan_columns(Builder &builder, const ColumnScan &scan);

} // namespace gr
