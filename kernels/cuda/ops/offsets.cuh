// A block turns a range of split sizes into offsets, checking each split as it goes.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

struct OffsetsArgs {
    Values splits;
    uint64_t count, align, pad_to;
    uint64_t limit; // The largest total that fits every output.
    unsigned output_count;
    struct Destination {
        void *data;
        uint64_t stride;
        bool wide, leading_zero;

        __host__ __device__ uint64_t limit() const
        {
            return (wide ? INT64_MAX : INT32_MAX) / stride;
        }
        __device__ void put(uint64_t at, uint64_t value) const
        {
            if (wide)
                static_cast<int64_t *>(data)[at] = int64_t(value);
            else
                static_cast<int32_t *>(data)[at] = int32_t(value);
        }
    } outputs[GPUREDUCE_MAX_OUTPUTS];
};

OffsetsArgs offsets_args(const Job &job);

__device__ inline uint64_t remainder_of(uint64_t split, uint64_t divisor)
{
    return divisor & (divisor - 1) ? split % divisor : split & (divisor - 1);
}

__device__ inline bool is_misaligned(uint64_t split, uint64_t align)
{
    return remainder_of(split, align) != 0;
}

// Rounds a split up. One that is negative, or that becomes too large for any output, gives a size
// that is too large as well, but that cannot wrap a good total around.
__device__ inline uint64_t padded_split(const OffsetsArgs &args, uint64_t split)
{
    if (args.pad_to == 1)
        return split;
    constexpr uint64_t kTooLarge = uint64_t{INT64_MAX} + 1;
    uint64_t raised = min(split, kTooLarge) + args.pad_to - 1;
    return min(raised - remainder_of(raised, args.pad_to), kTooLarge);
}

__device__ inline bool is_bad_split(const OffsetsArgs &args, int64_t split, uint64_t total)
{
    return (split < 0) | is_misaligned(split, args.align) | (total > args.limit);
}

// Reports split `i`, which is bad. Totals after the first bad split may have wrapped around, but
// only the first report is kept.
__device__ inline void report_split(const LaunchContext &context, const OffsetsArgs &args,
                                    uint64_t i, int64_t split, uint64_t total)
{
    uint32_t code = GPUREDUCE_FAULT_SPLIT_OVERFLOW;
    int64_t bound = 0;
    if (split < 0) {
        code = GPUREDUCE_FAULT_SPLIT_NEGATIVE;
    } else if (is_misaligned(split, args.align)) {
        code = GPUREDUCE_FAULT_SPLIT_ALIGN;
        bound = int64_t(args.align);
    } else {
        while (total <= args.outputs[bound].limit())
            bound++;
    }
    report(context, code, i, split, bound);
}

// Zeroes the rows of every output from `begin` up to `end`, or up to the output's own end. The
// whole block calls it.
__device__ inline void zero_outputs(const OffsetsArgs &args, uint64_t begin, uint64_t end)
{
    for (unsigned k = 0; k < args.output_count; k++) {
        uint64_t stop = min(end, args.count + args.outputs[k].leading_zero);
        for (uint64_t at = begin + threadIdx.x; at < stop; at += blockDim.x)
            args.outputs[k].put(at, 0);
    }
}

// Ends a job of one block, by reporting its first bad split and zeroing every output. The whole
// block calls it once any thread has found one.
static __device__ __noinline__ void fail_offsets(LaunchContext context, const OffsetsArgs &args,
                                                 bool bad, uint64_t i, int64_t split,
                                                 uint64_t total)
{
    if (threadIdx.x == 0)
        seal_fault(context);
    __syncthreads();
    if (bad)
        report_split(context, args, i, split, total);
    zero_outputs(args, 0, UINT64_MAX);
}

// Writes the offsets of the splits from `begin` up to `end`, taking one split for each thread at a
// time. `carry` is the total of the earlier splits, and `warp_sums` is shared memory with one
// element for each warp. If any thread finds a bad split, all call fail(bad, i, split, total) and
// return.
template <class Fail>
__device__ __forceinline__ void write_offsets(const OffsetsArgs &args, uint64_t begin, uint64_t end,
                                              uint64_t carry, uint64_t *warp_sums, Fail fail)
{
    auto split_at = [&](uint64_t i) { return i < end ? load_one<int64_t>(args.splits, i) : 0; };
    uint64_t first = begin + threadIdx.x;
    int64_t next = split_at(first);
    for (uint64_t i = first; i == first || i - threadIdx.x < end; i += blockDim.x) {
        int64_t split = next;
        next = split_at(i + blockDim.x);
        uint64_t round = 0;
        uint64_t size = padded_split(args, split);
        uint64_t total = carry + block_exclusive_sum(size, warp_sums, round) + size;
        carry += round;
        bool bad = is_bad_split(args, split, total);
        if (__syncthreads_or(bad))
            return fail(bad, i, split, total);
#pragma unroll 1
        for (unsigned k = 0; k < args.output_count; k++) {
            const OffsetsArgs::Destination &output = args.outputs[k];
            if (i < end)
                output.put(i + output.leading_zero, total * output.stride);
            if (i == 0 && output.leading_zero)
                output.put(0, 0);
        }
    }
}

// Runs a whole job in one block.
__device__ __forceinline__ void make_offsets(const LaunchContext &context, const OffsetsArgs &args,
                                             uint64_t *warp_sums)
{
    write_offsets(args, 0, args.count, 0, warp_sums,
                  [&](bool bad, uint64_t i, int64_t split, uint64_t total) {
                      fail_offsets(context, args, bad, i, split, total);
                  });
}

} // namespace gr
