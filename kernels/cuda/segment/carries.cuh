// Finishing the groups that straddle the pieces of a merge path.
//
// A block leaves two rows of partial results for its piece. The head is for the first group that
// ends in the piece, and the tail is for the group that is still open at the end of the piece.
#pragma once

#include "kernels/cuda/group/merge_path.cuh"

namespace gr {

// An accumulator, and the number of values in it.
template <class Op>
struct Counted {
    typename Op::Acc acc;
    uint32_t count;

    static __device__ Counted none() { return {Op::identity(), 0}; }

    __device__ void add(const Counted &other)
    {
        acc = Op::combine(acc, other.acc);
        count += other.count;
    }
};

// Where the results of a merge path's groups go. Each group has `width` of them.
struct PathOutput {
    Output output;
    void *carries;
    uint64_t results; // The last group may have fewer results than the others.
    uint32_t width;
    // A group with fewer places than this is put whole, by a block of its own, and has no carries.
    uint32_t min_carried = 0;

    __device__ bool is_carried(const MergePath &path, uint32_t group) const
    {
        return !min_carried || path.offset(group + 1) - path.offset(group) >= min_carried;
    }

    template <class Op>
    __device__ Counted<Op> *head(uint32_t piece) const
    {
        return static_cast<Counted<Op> *>(carries) + uint64_t{2} * piece * width;
    }

    template <class Op>
    __device__ Counted<Op> *tail(uint32_t piece) const
    {
        return head<Op>(piece) + width;
    }

    template <class Op>
    __device__ __forceinline__ void put(const MergePath &path, uint32_t group, uint32_t column,
                                        const Counted<Op> &result) const
    {
        if (output.by_place && result.count == 0)
            return;
        uint32_t row = output.by_place ? min(path.offset(group), path.entries - 1) : group;
        uint64_t at = uint64_t{row} * width + column;
        if (at < results)
            output.put_one<Op>(at, result.acc, result.count);
    }
};

// The size of the Counted in which values of `dtype` are folded into `output`.
unsigned counted_bytes(const Output &output, gpureduce_dtype dtype);

// Takes the scratch memory for the heads and tails.
PathOutput begin_path_output(Builder &builder, const MergePath &path, const Output &output,
                             gpureduce_dtype dtype, uint32_t width, uint64_t results);

// Adds the launch that joins each head with the tails before it, and puts the result.
void join_carries(Builder &builder, const MergePath &path, const PathOutput &output,
                  gpureduce_dtype dtype);

} // namespace gr
