// The rows that a job folds, and how each entry of the job finds its row.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Entry e of a job stands for weights[e] * x[gather[e]], which is a row of `cols` values. Without
// `gather` it reads row e, and without `weights` its weight is 1.
struct Rows {
    Values x, gather, weights;
    uint64_t x_rows, cols;
    uint32_t gather_fault; // The fault code for a bad value in `gather`, or 0 to skip that entry.
    bool packed;           // x is aligned for the kernel's vector loads.
    uint16_t band_bytes;   // If not 0, x is read in bands of columns of this width.

    // Whether every row divides into aligned packs of `width` elements.
    bool allows_packs(unsigned width) const { return cols % width == 0 && x.allows_packs(width); }

    uint64_t cost(uint64_t entries) const
    {
        return (gather ? x.lookup_cost(entries, cols) : x.cost(entries * cols)) +
               gather.cost(entries) + weights.cost(entries);
    }
};

inline Rows rows_of(const Job &job)
{
    return {job.values(GR_X),
            job.values(GR_GATHER),
            job.values(GR_WEIGHTS),
            job.x.rows,
            job.x.cols,
            job.fault_unless_skipped(GPUREDUCE_FAULT_GATHER),
            false};
}

} // namespace gr
