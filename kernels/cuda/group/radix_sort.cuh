// Grouping an index by a stable radix sort.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// Returns a mask of the lanes that hold the same digit, from one ballot for each bit. That is
// faster than __match_any_sync() when most digits differ. It is written in PTX because the
// compiler's own code takes twice as many instructions.
template <unsigned kBits>
__device__ inline unsigned peers_of(unsigned digit)
{
    unsigned peers = kAllLanes;
#pragma unroll
    for (unsigned bit = 0; bit < kBits; bit++) {
        unsigned alike;
        asm volatile("{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
                     "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
                     : "=&r"(alike)
                     : "r"(digit), "r"(1U << bit));
        peers &= alike;
    }
    return peers;
}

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
