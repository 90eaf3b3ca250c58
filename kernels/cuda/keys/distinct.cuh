// Finding the distinct keys of a job, where a key is one row of up to four integer columns.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

struct KeyColumns {
    Values at[GPUREDUCE_MAX_KEYS];
    unsigned count;
};

// The distinct keys are numbered from 0 as they are met, in an order that differs from run to run.
struct DistinctKeys {
    KeyColumns columns; // Row n is the key that has the number n.
    uint32_t *count;    // This is exact, even if it exceeds `room`.
    int32_t *labels;    // The number of each entry's key.
    uint32_t entries;
    uint32_t room; // `columns` may lack the keys from this number on.
};

// Adds the launches that number the keys of fewer than 2^31 entries, and that seal any earlier
// job's fault. A client may rewrite the keys meanwhile.
DistinctKeys find_distinct(Builder &builder, const KeyColumns &keys, uint32_t entries,
                           uint32_t room);

} // namespace gr
