// Dealing a scatter's entries into a list for each pass, so that no pass reads the whole index.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

constexpr unsigned kMaxListedPasses = kWarp;

struct alignas(8) ListedEntry {
    uint32_t group, entry;
};

// List p begins at entries + p * capacity, and has sizes[p] entries, in about their first order.
struct PassLists {
    ListedEntry *entries;
    uint32_t *sizes;
    uint32_t capacity;
};

// Adds the launches that list the entries of each `pass_groups` groups. They set `*fails` if a list
// would get over twice its share, or if an index value is bad and `checks_index` is set. Otherwise
// bad values are left out. The index must have under 2^31 entries.
PassLists deal_to_passes(Builder &builder, const Job &job, uint32_t pass_groups, bool checks_index,
                         uint32_t *fails);

} // namespace gr
