// Checking a job's offsets or lengths on the device.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// Whether this job's offsets or lengths were found bad, and so must not be followed.
__device__ inline bool offsets_failed(const LaunchContext &context)
{
    uint32_t code = context.failed ? *context.failed : 0;
    return code >= GPUREDUCE_FAULT_OFFSET_START && code <= GPUREDUCE_FAULT_LENGTH_SHORT;
}

// Reports `length`, which is lengths[i], if it is bad. `before` is the total of the earlier ones,
// which may have wrapped around, but not before the first bad length.
__device__ inline void check_length(const LaunchContext &context, uint64_t i, int64_t before,
                                    int64_t length, int64_t entries)
{
    if (length < 0)
        report(context, GPUREDUCE_FAULT_LENGTH_NEGATIVE, i, length, 0);
    else if (uint64_t(before) + length > uint64_t(entries))
        report(context, GPUREDUCE_FAULT_LENGTH_LONG, i, length, entries);
}

// Reports it if the lengths, which end at `position`, make a total that leaves entries over.
__device__ inline void check_total(const LaunchContext &context, uint64_t position, int64_t total,
                                   int64_t entries)
{
    if (total < entries)
        report(context, GPUREDUCE_FAULT_LENGTH_SHORT, position, total, entries);
}

// Returns whether `offset`, which is offsets[i], is valid, and reports it if not. `last` is the
// number of groups, and `previous` is offsets[i - 1].
__device__ inline bool check_offset(const LaunchContext &context, uint64_t i, uint64_t last,
                                    int64_t previous, int64_t offset, int64_t entries)
{
    uint32_t code = GPUREDUCE_FAULT_OFFSET_END;
    int64_t bound = entries;
    if (i == 0 ? offset != 0 : offset < previous) {
        code = i == 0 ? GPUREDUCE_FAULT_OFFSET_START : GPUREDUCE_FAULT_OFFSET_ORDER;
        bound = i == 0 ? 0 : previous;
    } else if (i == last ? offset == entries : offset <= entries) {
        return true;
    }
    report(context, code, i, offset, bound);
    return false;
}

__device__ inline bool are_valid(const Groups &groups, uint64_t group, Span<int64_t> offsets)
{
    auto [begin, end] = offsets;
    auto entries = int64_t(groups.entries);
    return (group ? begin >= 0 : begin == 0) && begin <= end &&
           (group + 1 == groups.count ? end == entries : end <= entries);
}

// Reports a group's end if that is bad, or the start of group 0. Any other bad start is the end of
// the group before.
__device__ inline void report_group(const LaunchContext &context, const Groups &groups,
                                    uint64_t group)
{
    auto [begin, end] = offsets_of(groups, group);
    bool is_start = group == 0 && begin != 0;
    check_offset(context, is_start ? 0 : group + 1, groups.count, begin, is_start ? begin : end,
                 int64_t(groups.entries));
}

// Adds the launches that turn `count` lengths into offsets in scratch memory, and check them.
Groups groups_of_lengths(Builder &builder, const Values &lengths, uint64_t count, uint64_t entries);

// Returns the groups that the job's offsets or lengths describe. Lengths are checked, but offsets
// are left to check_groups(), or to a kernel that is safe with any offsets and tests each that it
// meets. A later kernel must test offsets_failed() before it trusts the result.
Groups groups_of(Builder &builder, const Job &job);

// Adds the launch that checks the offsets, unless they have been checked.
void check_groups(Builder &builder, Groups &groups);

inline Groups checked_groups(Builder &builder, const Job &job)
{
    Groups groups = groups_of(builder, job);
    check_groups(builder, groups);
    return groups;
}

} // namespace gr
