// One block turns split sizes into offsets, checking each split as it goes.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

struct OffsetsArgs {
    Values splits;
    uint64_t count, align;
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

__device__ inline bool is_misaligned(uint64_t split, uint64_t align)
{
    return (align & (align - 1) ? split % align : split & (align - 1)) != 0;
}

__device__ inline bool is_bad_split(const OffsetsArgs &args, int64_t split, uint64_t total)
{
    return (split < 0) | is_misaligned(split, args.align) | (total > args.limit);
}

// Reports the first bad split and zeroes every output. The whole block calls it once any thread has
// found one. Totals after the first bad split may have wrapped around.
static __device__ __noinline__ void fail_offsets(LaunchContext context, const OffsetsArgs &args,
                                                 bool bad, uint64_t i, int64_t split,
                                                 uint64_t total)
{
    if (threadIdx.x == 0)
        seal_fault(context);
    __syncthreads();
    if (bad) {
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
    for (unsigned k = 0; k < args.output_count; k++)
        for (uint64_t at = threadIdx.x; at < args.count + args.outputs[k].leading_zero;
             at += blockDim.x)
            args.outputs[k].put(at, 0);
}

// Writes every output, taking one split for each thread at a time. `warp_sums` is shared memory
// with one element for each warp.
__device__ __forceinline__ void make_offsets(const LaunchContext &context, const OffsetsArgs &args,
                                             uint64_t *warp_sums)
{
    auto split_at = [&](uint64_t i) {
        return i < args.count ? load_one<int64_t>(args.splits, i) : 0;
    };
    uint64_t carry = 0;
    int64_t next = split_at(threadIdx.x);
    for (uint64_t i = threadIdx.x; i == threadIdx.x || i - threadIdx.x < args.count;
         i += blockDim.x) {
        int64_t split = next;
        next = split_at(i + blockDim.x);
        uint64_t tile = 0;
        uint64_t total = carry + block_exclusive_sum<uint64_t>(split, warp_sums, tile) + split;
        carry += tile;
        bool bad = is_bad_split(args, split, total);
        if (__syncthreads_or(bad))
            return fail_offsets(context, args, bad, i, split, total);
#pragma unroll 1
        for (unsigned k = 0; k < args.output_count; k++) {
            const OffsetsArgs::Destination &output = args.outputs[k];
            if (i < args.count)
                output.put(i + output.leading_zero, total * output.stride);
            if (i == 0 && output.leading_zero)
                output.put(0, 0);
        }
    }
}

} // namespace gr
