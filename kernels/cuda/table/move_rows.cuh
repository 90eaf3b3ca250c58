// The rows that a job changes, and the kernel that stores whole rows there as bytes.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/table/key_index.cuh"

namespace gr {

constexpr int64_t kNoRow = -1;

// The `out` of a job, which is a plain array or a keyed table.
struct Destination {
    Values out;
    uint64_t rows, cols;
    bool is_keyed;

    explicit Destination(const Job &job, gr_role role = GR_OUT) : out(job.values(role))
    {
        const gpureduce_array *array = gr_role_array(&job, role, 0);
        rows = array->rows;
        cols = array->cols;
        is_keyed = gr_array_is_keyed(array);
    }

    // The plain array of the rows that are in use. Only the device knows that of a keyed table.
    __device__ Destination in_use() const
    {
        Destination plain = *this;
        if (is_keyed) {
            KeyedBlock block = KeyedBlock::from_anchor(out.data);
            plain.out.data = block.rows;
            plain.rows = block.count;
            plain.is_keyed = false;
        }
        return plain;
    }
};

// Move m stores a row in row targets[m] of the destination, unless that is kNoRow. The row is
// either row m of `rows`, or the destination's own row sources[m], which no move may overwrite.
struct Moves {
    uint64_t count;
    const int64_t *targets;
    Values rows;
    const int64_t *sources;
};

// Adds the launch that makes the moves, unless the job has failed by then.
void move_rows(Builder &builder, const Destination &to, const Moves &moves);

} // namespace gr
