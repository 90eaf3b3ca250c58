// Dividing contiguous groups into equal amounts of work, by merge path.
//
// The path visits each group's places, one step each, and then takes `end_steps` steps for the end
// of the group. Cutting it into tiles of equal length therefore balances long groups and runs of
// empty ones alike. A block takes a piece, which is a fixed number of consecutive tiles.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// A point on the path. The groups before `group` have ended, and `place` is the next place.
struct alignas(8) Cut {
    uint32_t group, place;
};

struct MergePath {
    Values offsets;  // If this is absent, there is one group, which has all the entries.
    const Cut *cuts; // The start of each tile, and the end of the last.
    uint32_t groups, entries;
    uint32_t tile_steps, end_steps, tiles, tiles_per_piece;

    __host__ __device__ uint32_t pieces() const
    {
        return uint32_t(divide_up(tiles, tiles_per_piece));
    }

    __device__ uint32_t offset(uint32_t group) const
    {
        return offsets ? uint32_t(load_one<int64_t>(offsets, group)) : group * entries;
    }

    __device__ Cut start_of_tile(uint32_t tile) const
    {
        if (offsets)
            return cuts[tile];
        uint64_t steps = uint64_t{tile} * tile_steps;
        return {steps > entries, uint32_t(min<uint64_t>(steps, entries))};
    }

    __device__ Cut start_of_piece(uint32_t piece) const
    {
        return start_of_tile(min(piece * tiles_per_piece, tiles));
    }

    // The piece in which a group begins.
    __device__ uint32_t first_piece_of(uint32_t group) const
    {
        return uint32_t((offset(group) + uint64_t{group} * end_steps) / tile_steps) /
               tiles_per_piece;
    }

    // Calls `use(group, span, ends)` for each group that a piece touches, with the group's places
    // in the piece and whether it ends there.
    template <class Use>
    __device__ __forceinline__ void each_group(uint32_t piece, Use use) const
    {
        each_group(start_of_piece(piece), start_of_piece(piece + 1), use);
    }

    // The same for any stretch of the path.
    template <class Use>
    __device__ __forceinline__ void each_group(Cut from, Cut to, Use use) const
    {
#pragma unroll 1
        for (uint32_t group = from.group; group <= to.group && group < groups; group++) {
            uint32_t end = group < to.group ? offset(group + 1) : to.place;
            use(group, Span<uint32_t>{from.place, end}, group < to.group);
            from.place = end;
        }
    }
};

// Adds the launch that cuts the path, with one tile to a piece. The groups and the entries must
// each number under 2^31. The groups may have no offsets if there is only one.
//
// The cuts are safe to use whatever the offsets hold. The launch sets `*is_valid`, if there is one,
// to whether the path begins at 0 and ends with the last group and entry. After a failed step of a
// chain it sets it to true, as Builder::unless() requires.
MergePath cut_merge_path(Builder &builder, const Groups &groups, uint32_t tile_steps,
                         uint32_t end_steps, uint32_t *is_valid = nullptr);

} // namespace gr
