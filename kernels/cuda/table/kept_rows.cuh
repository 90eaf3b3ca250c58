// What `keep_rows` and `undo_rows` share: the rows of a table that a list of ids names, and a copy
// of them that has a row for each id.
#pragma once

#include "kernels/cuda/table/move_rows.cuh"

namespace gr {

struct KeptRows {
    Destination table;
    Values ids, copy;
    // Only for a keyed table: each id's row or -1, and after those the number of keys.
    int32_t *numbers;
    uint32_t id_count;
    uint32_t entries; // The threads of a pass.

    __device__ KeyedBlock block() const { return KeyedBlock::from_anchor(table.out.data); }
};

// Both jobs have their ids in `index`. These roles hold the rest.
KeptRows kept_rows_of(Builder &builder, const Job &job, gr_role table, gr_role copy,
                      gr_role numbers);

enum class Direction : uint8_t { kToCopy, kToTable };

// Adds the launch that copies the rows. An id that names no row is passed over.
void copy_kept_rows(Builder &builder, const KeptRows &rows, Direction direction);

} // namespace gr
