// The index of an elementwise job, which names a row for each element and keeps its column.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Stands in for the target of an element that is absent or whose index is bad.
constexpr uint64_t kNoTarget = UINT64_MAX;

struct ElementIndex {
    static constexpr unsigned kThreads = 256;
    static constexpr int kItems = 4;

    Values index;
    uint64_t elements, cols;
    uint64_t rows;  // The rows of the array that the index points into.
    uint32_t fault; // The fault code for a bad index, or 0 to skip it.

    static ElementIndex of(const Job &job, uint64_t rows, uint32_t fault)
    {
        return {job.values(GR_INDEX), gr_array_elements(&job.index), job.index.cols, rows, fault};
    }

    // The grid of a kernel that has this cost beside reading the index.
    Grid grid(uint64_t cost) const
    {
        return {divide_up(elements, kThreads * kItems), kThreads, index.cost(elements) + cost};
    }

    // The flat position of one of the thread's elements. A warp's elements are all neighbours, so
    // that it reaches for the same rows at the same time.
    static __device__ uint64_t at(const LaunchContext &context, int u)
    {
        return (thread_number(context) - lane_number()) * kItems + u * kWarp + lane_number();
    }

    // Finds the flat position that each of the thread's elements points at, and reports bad ones.
    __device__ __forceinline__ void find_targets(const LaunchContext &context,
                                                 uint64_t (&target)[kItems]) const
    {
        auto own = [&](int u) { return at(context, u); };
        auto has = [&](int u) { return own(u) < elements; };
        int64_t row[kItems];
        load_each(index, own, has, row);
        FirstBadIndex bad_index;
#pragma unroll
        for (int u = 0; u < kItems; u++)
            target[u] = has(u) && bad_index.check(row[u], rows, own(u))
                            ? row[u] * cols + own(u) % cols
                            : kNoTarget;
        bad_index.report_as(context, fault, rows);
    }
};

} // namespace gr
