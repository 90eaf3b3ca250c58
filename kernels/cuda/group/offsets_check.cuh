// Checking a job's offsets or lengths on the device, before other kernels follow them.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

// Whether this job's offsets or lengths were found bad, and so must not be followed.
__device__ inline bool offsets_failed(const LaunchContext &context)
{
    return context.failed && *context.failed >= GPUREDUCE_FAULT_OFFSET_START;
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

// Returns the groups that the job's offsets or lengths describe, and adds the launches that check
// them. A later kernel must test offsets_failed() before it trusts the result.
Groups checked_groups(Builder &builder, const Job &job);

} // namespace gr
