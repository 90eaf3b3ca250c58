// Grouping an index by a stable radix sort.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// Returns how many entries with this lane's digit the warp has seen before this one, and updates
// `counter`, which is the warp's own count of that digit. `peers` marks the lanes that hold the
// same digit.
template <class Counter>
__device__ inline unsigned rank_among(unsigned peers, Counter &counter, bool takes_part)
{
    unsigned before = takes_part ? counter : 0;
    unsigned lower = __popc(peers & ((1U << lane_number()) - 1));
    __syncwarp();
    if (takes_part && lower == 0)
        counter = Counter(before + __popc(peers));
    __syncwarp();
    return before + lower;
}

// Whether radix_sort() takes only one launch, and so is faster than partitioning.
bool is_short_index(const Groups &groups);

// Fills the sorted words and the offsets of `groups` from the job's index. Each group's entries
// keep their order. A bad index is reported as `index_fault`, or is dropped silently if that is 0.
void radix_sort(Builder &builder, const Job &job, uint32_t index_fault, const Groups &groups);

} // namespace gr
