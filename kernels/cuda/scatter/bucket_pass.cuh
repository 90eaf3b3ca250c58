// One pass of a scatter by buckets, which splits each bucket of entries into smaller ones.
#pragma once

#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/scatter/tile_sort.cuh"

namespace gr::buckets {

// A scatter's entries, in contiguous buckets.
struct Entries {
    Groups buckets; // Before the first pass there is one bucket, and it has no offsets.
    Keys keys;
    Matrix rows;
    // If not null, place p has row positions[p] of `rows`, and otherwise it has row p.
    const uint32_t *positions;
    uint64_t spare_bytes; // How much more scratch memory the job may take for each entry.
    bool has_moved;       // A pass has moved the rows.
};

// Adds the launches that split each bucket by the `bits` bits of the keys from `shift` up. Bad keys
// are dropped. If `moves_rows` is false, the rows stay where they are and their positions move.
Entries split_buckets(Builder &builder, Entries entries, unsigned shift, unsigned bits,
                      bool moves_rows);

} // namespace gr::buckets
