// How a job's entries divide into groups.
//
// An entry is one element of the job's index, or one row if the job has no index. A place is a
// position in an order of the entries in which each group is contiguous. With offsets or lengths
// the entries are in such an order already, so places and entries are the same. An index must be
// sorted.
#pragma once

#include "kernels/cuda/core/values.cuh"

namespace gr {

// The sorted word of an entry that was dropped for a bad index. It sorts after all others.
constexpr uint64_t kDropped = UINT64_MAX;

// `entries` places, divided into `count` contiguous groups.
struct Groups {
    // Group g has the places from offsets[g] up to offsets[g + 1].
    Values offsets;
    // If not null, each place has a word here, which is group << shift | entry. The words are in
    // order of group, and end with kDropped for each dropped entry. If null, place p is entry p.
    const uint64_t *sorted;
    uint64_t count, entries;
    unsigned shift;
    bool is_unchecked; // The offsets are the job's own, and no launch has checked them yet.
    bool is_fallback;  // As in Job.

    __device__ uint64_t entry_in(uint64_t word) const { return word & ~(UINT64_MAX << shift); }
};

// A range of places.
template <class Size>
struct Span {
    Size begin, end;
    __host__ __device__ Size length() const { return end - begin; }
};

// The two offsets of a group, as they are.
__device__ inline Span<int64_t> offsets_of(const Groups &groups, uint64_t group)
{
    int64_t ends[2];
    load_each(
        groups.offsets, [=](int u) { return group + u; }, Always{}, ends);
    return {ends[0], ends[1]};
}

// The places between two offsets. They lie within the entries, whatever the offsets are.
template <class Size>
__device__ inline Span<Size> span_between(const Groups &groups, Span<int64_t> offsets)
{
    Size end = min(Size(offsets.end), Size(groups.entries));
    return {min(Size(offsets.begin), end), end};
}

template <class Size>
__device__ inline Span<Size> span_of(const Groups &groups, Size group)
{
    return span_between<Size>(groups, offsets_of(groups, group));
}

// Returns the group that holds a place, or a number of at least `groups.count` if none does. The
// whole warp must call it, because it searches the offsets 32 ways at a time.
__device__ inline uint64_t group_at(const Groups &groups, uint64_t place)
{
    if (groups.sorted)
        return groups.sorted[place] >> groups.shift;
    uint64_t low = 0;
    for (uint64_t range = groups.count; range > 1;) {
        range = divide_up(range, kWarp);
        uint64_t probe = low + lane_number() * range;
        bool reached =
            probe < groups.count && load_one<int64_t>(groups.offsets, probe) <= int64_t(place);
        low += (max(__popc(__ballot_sync(kAllLanes, reached)), 1) - 1) * range;
    }
    return low;
}

// How the groups are dealt to the teams of a grid. A team has 2^log_team threads and takes one
// group. Long groups tend to be neighbours, and would fall to the same block if that took
// neighbours. A block's threads therefore come in units, and only the teams of one unit take
// neighbouring groups.
struct Teams {
    unsigned log_team;
    unsigned log_unit; // A unit is at least a team.
    uint32_t blocks;

    template <class Size>
    __device__ Size group_of(uint32_t block, unsigned thread) const
    {
        Size unit = Size{thread >> log_unit} * blocks + block;
        return (unit << (log_unit - log_team)) + ((thread & ((1U << log_unit) - 1)) >> log_team);
    }
};

} // namespace gr
