// What the strategies share that sum a scatter's entries in any order. Each leaves the sum of every
// group in AnyOrderSum::sums, whatever that held before.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Stands in for the group, or for the row within a partition, of an entry that is absent or bad.
constexpr uint32_t kNoGroup = UINT32_MAX;

// The size of the output, in the type that the job computes in.
inline uint64_t bytes_of_sums(const Job &job)
{
    return gr_array_elements(&job.out) * gr_dtype_size(gr_dtype_arithmetic(job.out.dtype));
}

struct AnyOrderSum {
    const Job &job;
    void *sums; // The elements have the type that the job computes in.
    uint32_t index_fault;
};

// A choice between partitions and atomics that is made on the device, from a sample of the index.
// Both sets of kernels are launched, and those that were not chosen end at once. If there is no
// sample, atomics do the work.
struct SampleChoice {
    struct Counts {
        uint32_t near;    // The samples whose group is close to that of the entry before.
        uint32_t repeats; // The samples whose group is also that of another in their warp.
    };

    const Counts *counts;
    Counts most; // Partitions are chosen unless either count exceeds its limit here.

    __device__ bool chooses_partitions() const
    {
        return counts && counts->near <= most.near && counts->repeats <= most.repeats;
    }
};

// Shared memory has a native atomic add only for 32-bit integers, and any other is a
// compare-and-swap loop. An i64 is therefore added in halves, with the carry of the lower.
template <class A>
__device__ inline void add_in_shared(A *sum, A value)
{
    if constexpr (std::is_integral_v<A>) {
        auto *halves = reinterpret_cast<uint32_t *>(sum);
        auto low = uint32_t(value);
        uint32_t high = uint32_t(uint64_t(value) >> 32) + (atomicAdd(halves, low) + low < low);
        if (high)
            atomicAdd(halves + 1, high);
    } else {
        atomicAdd(sum, value);
    }
}

// Adds V neighbouring values atomically, with one vector instruction where there is one. `packed`
// promises that `sums` is aligned to the size of `v`.
template <class A, int V>
__device__ inline void add_pack_in_global([[maybe_unused]] const LaunchContext &context,
                                          [[maybe_unused]] bool packed, A *sums, const A (&v)[V])
{
#if __CUDA_ARCH__ >= 900
    if constexpr (std::is_same_v<A, float> && V == 4)
        if (packed && !context.portable) {
            asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(sums), "f"(v[0]),
                         "f"(v[1]), "f"(v[2]), "f"(v[3]));
            return;
        }
    if constexpr (std::is_same_v<A, float> && V == 2)
        if (packed && !context.portable) {
            asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(sums), "f"(v[0]), "f"(v[1]));
            return;
        }
#endif
#pragma unroll
    for (int j = 0; j < V; j++)
        add_in_global(sums + j, v[j]);
}

} // namespace gr
