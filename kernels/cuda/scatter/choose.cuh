// Chooses how a scatter runs. The choice is a pure function of the job and the card. It reads
// types, shapes, flags and which arrays are in host memory, and never addresses or data.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

enum class ScatterStrategy : uint8_t {
    kAtomics,      // Adds each entry to its group with an atomic (atomics.cu).
    kPartitioned,  // Sums each partition of the groups in shared memory (partitioned.cu).
    kFirstWriters, // Writes each group once, from its first few entries (first_writers.cu).
    kBlockOwned,   // Has every block read the index and sum its own groups (block_owned.cu).
    kBuckets,      // Moves rows into buckets, and folds those in shared memory (buckets.cu).
    kFewEntries,   // Has a warp fold each group straight into `out` (few_entries.cu).
    kSorted        // Sorts the index, unless it is a plan, and folds contiguous groups.
};

// The card decides only whether kPartitioned, kFirstWriters or kBuckets replaces kAtomics, all of
// which add in any order. It never replaces kAtomics where the reference card would not, so no card
// needs more scratch memory than that one.
ScatterStrategy choose_scatter_strategy(const Job &job, const gr_cuda_card &card);

// Whether the job should first be attempted by atomics on padded rows (padded.cu). Its strategy
// then runs only if they decline it.
bool suits_padding(const Job &job, const gr_cuda_card &card);

// Whether the job accumulates into so many groups that they should be renumbered first. A strategy
// is then chosen for the renumbered job.
bool suits_compaction(const Job &job);

// Whether an elementwise job is summed as it is, and not flattened for one of the strategies.
bool suits_element_atomics(const Job &job);

// Whether the job is a sum whose entries may be added in any order, with 32-bit group numbers.
bool allows_atomics(const Job &job);

} // namespace gr
