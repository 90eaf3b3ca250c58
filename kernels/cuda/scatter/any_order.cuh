// The ways to a scatter sum in any order. Each leaves the sum of every group in `sums`.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Stands in for the group, or for the row within a partition, of an entry that is absent or bad.
constexpr uint32_t kNoGroup = UINT32_MAX;

struct AnyOrderSum {
    const Job &job;
    void *sums; // of the type that the job computes in
    uint32_t index_fault;
};

// Whether bins or atomics do the work, by a sample of the index. Without one, atomics do.
struct SampleChoice {
    const uint32_t *near; // samples that lie close to the one before
    uint32_t max_near;

    __device__ bool chooses_partitions() const { return near && *near <= max_near; }
};

// `packed` promises that `sums` is a multiple of 16.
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
#endif
#pragma unroll
    for (int j = 0; j < V; j++)
        add_in_global(sums + j, v[j]);
}

} // namespace gr
