// The rows that a job folds, and how each entry of the job finds its row.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Entry e of a job stands for weights[e] * x[gather[e]], which is a row of `cols` values. Without
// `gather` it reads row e, and without `weights` its weight is 1. A row may be divided into several
// heads, which each have a weight of their own.
struct Rows {
    Values x, gather, weights;
    uint64_t x_rows, cols;
    uint32_t gather_fault; // The fault code for a bad value in `gather`, or 0 to skip that entry.
    bool packed;           // x is aligned for the kernel's vector loads.
    uint16_t band_bytes;   // If not 0, x is read in bands of columns of this width.
    uint32_t heads, head_cols; // Both are 0 unless there are several heads.
    uint32_t rotation;         // See rotated().

    // The element of `weights` for one column of an entry.
    __device__ uint64_t weight_at(uint64_t entry, uint64_t column) const
    {
        return heads ? entry * heads + uint32_t(column) / head_cols : entry;
    }

    // Advances a column's number by `rotation`, around the row's end. If all rows begin equally far
    // into a cache line, lanes that take these columns then begin where a line does, and share no
    // sector with their next load. Which lane has a column does not affect its result.
    __device__ uint32_t rotated(uint32_t column) const
    {
        column += rotation;
        return min(column, column - uint32_t(cols));
    }

    // Whether every row divides into aligned packs of `width` elements.
    bool allows_packs(unsigned width) const { return cols % width == 0 && x.allows_packs(width); }

    uint64_t cost(uint64_t entries) const
    {
        return (gather ? x.lookup_cost(entries, cols) : x.cost(entries * cols)) +
               gather.cost(entries) + weights.cost(entries * max(heads, 1U));
    }
};

inline Rows rows_of(const Job &job)
{
    Rows rows{job.values(GR_X),
              job.values(GR_GATHER),
              job.values(GR_WEIGHTS),
              job.x.rows,
              job.x.cols,
              job.fault_unless_skipped(GPUREDUCE_FAULT_GATHER),
              false};
    if (job.weights.dtype && job.weights.cols > 1) {
        rows.heads = uint32_t(job.weights.cols);
        rows.head_cols = uint32_t(job.x.cols / job.weights.cols);
    }
    return rows;
}

} // namespace gr
