// Folding many ranges of a tile's rows, one thread to each range and column.
//
// A thread reads a short range itself. If any range is long, the block first builds a small tree
// over the whole tile, and every range is then a few nodes and two short ends. No thread has much
// more to do than another, whatever the lengths are, and threads never need to meet.
#pragma once

#include "kernels/cuda/core/run_fold.cuh"

namespace gr {

// The rows in a leaf of the tree, and the leaves under a parent. An odd number of rows keeps the
// leaves of a narrow tile in different banks.
constexpr unsigned kLeafRows = 15, kLeavesPerParent = 16;

// The number of nodes for each column of a tile.
constexpr unsigned range_nodes(unsigned height)
{
    return height / kLeafRows + height / (kLeafRows * kLeavesPerParent);
}

// A thread's place in a block that is laid out as `lanes` rows of threads across a tile.
struct TileThread {
    unsigned column, lane, lanes;
    bool is_active;

    // The layout is for `band` columns, of which this tile has `width`.
    __device__ TileThread(unsigned band, unsigned width)
        : column(threadIdx.x % band), lane(threadIdx.x / band), lanes(blockDim.x / band),
          is_active(column < width && lane < lanes)
    {
    }
};

// `fold_rows(begin, count)` must fold those rows of the thread's column.
template <class Op, class FoldRows>
class RangeFolder {
    using Acc = typename Op::Acc;

public:
    // Range i has the rows from bounds[i] up to bounds[i + 1], and is long if it has more than
    // `max_short`. `nodes` has range_nodes() rows of `band`. The whole block calls this.
    __device__ __forceinline__ RangeFolder(Op, const TileThread &thread, unsigned band,
                                           const uint16_t *bounds, unsigned ranges,
                                           unsigned max_short, Acc *nodes, FoldRows fold_rows)
        : fold_rows_(fold_rows), bounds_(bounds), leaves_(nodes + thread.column), band_(band)
    {
        bool has_long = false;
        for (unsigned i = threadIdx.x; i < ranges; i += blockDim.x)
            has_long |= unsigned(length(i)) > max_short;
        if (!__syncthreads_or(has_long))
            return;

        unsigned leaves = thread.is_active ? bounds[ranges] / kLeafRows : 0;
        parents_ = leaves_ + leaves * band;
#pragma unroll 1
        for (unsigned leaf = thread.lane; leaf < leaves; leaf += thread.lanes)
            leaves_[leaf * band] = fold_rows(leaf * kLeafRows, int(kLeafRows));
        __syncthreads();
#pragma unroll 1
        for (unsigned i = thread.lane; i < leaves / kLeavesPerParent; i += thread.lanes)
            parents_[i * band] =
                combine(Op::identity(), leaves_, i * kLeavesPerParent, (i + 1) * kLeavesPerParent);
        __syncthreads();
    }

    __device__ bool has_long() const
    {
        return parents_ != nullptr;
    }

    // Whether one of the thread's share of the ranges ends before it begins. Such a range counts as
    // long, and folds as an empty one.
    __device__ bool has_backward_range(unsigned ranges) const
    {
        bool is_found = false;
#pragma unroll 1
        for (unsigned i = threadIdx.x; has_long() && i < ranges; i += blockDim.x)
            is_found |= length(i) < 0;
        return is_found;
    }

    __device__ int length(unsigned range) const
    {
        return bounds_[range + 1] - bounds_[range];
    }

    __device__ __forceinline__ Acc fold(unsigned range) const
    {
        unsigned begin = bounds_[range];
        unsigned end = bounds_[range + 1];
        bool is_long = has_long() && int(end - begin) > int(kLeafRows);
        unsigned first_leaf = (begin + kLeafRows - 1) / kLeafRows;
        unsigned end_leaf = end / kLeafRows;
        Acc acc = fold_rows_(begin, int((is_long ? first_leaf * kLeafRows : end) - begin));
        if (!is_long)
            return acc;

        unsigned first_parent = (first_leaf + kLeavesPerParent - 1) / kLeavesPerParent;
        unsigned end_parent = end_leaf / kLeavesPerParent;
        if (first_parent < end_parent) {
            acc = combine(acc, leaves_, first_leaf, first_parent * kLeavesPerParent);
            acc = combine(acc, parents_, first_parent, end_parent);
            first_leaf = end_parent * kLeavesPerParent;
        }
        acc = combine(acc, leaves_, first_leaf, end_leaf);
        return Op::combine(acc, fold_rows_(end_leaf * kLeafRows, int(end % kLeafRows)));
    }

private:
    __device__ __forceinline__ Acc combine(Acc acc, const Acc *nodes, unsigned begin,
                                           unsigned end) const
    {
        if constexpr (std::is_same_v<Op, Moments>) {
            if (begin < end)
                acc = Op::combine(acc, pool(nodes + begin * band_, end - begin));
        } else {
#pragma unroll(kIsVectorised <Op> ? 4 : 1)
            for (unsigned i = begin; i < end; i++)
                acc = Op::combine(acc, nodes[i * band_]);
        }
        return acc;
    }

    // Combines the moments of some nodes, which all have the same count. Two passes take one
    // division, where combining the nodes one by one would wait for one with each.
    __device__ __forceinline__ Moments::Acc pool(const Moments::Acc *nodes, unsigned count) const
    {
        double origin = nodes->mean;
        double gaps = 0;
#pragma unroll 2
        for (unsigned i = 0; i < count; i++)
            gaps += nodes[i * band_].mean - origin;
        double each = nodes->count;
        Moments::Acc all{each * count, origin + gaps * __drcp_rn(count), 0};
#pragma unroll 2
        for (unsigned i = 0; i < count; i++) {
            double gap = nodes[i * band_].mean - all.mean;
            all.squares += nodes[i * band_].squares + each * gap * gap;
        }
        return all;
    }

    FoldRows fold_rows_;
    const uint16_t *bounds_;
    Acc *leaves_, *parents_ = nullptr;
    unsigned band_;
};

} // namespace gr
