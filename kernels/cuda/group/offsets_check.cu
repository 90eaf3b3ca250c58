// Checks a job's offsets, or turns its lengths into checked offsets.
#include "kernels/cuda/group/offsets_check.cuh"

#include "kernels/cuda/core/flat_scan.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;

struct CheckArgs {
    Values offsets;
    uint64_t count;
    int64_t entries;
    bool from_lengths;
};

// Checks length i, given the total `before` it. The length is recovered from the running total,
// which a client cannot rewrite as it could the lengths. The total may wrap around, but not before
// the first bad length.
__device__ void check_length(const LaunchContext &context, const CheckArgs &args, uint64_t i,
                             int64_t before)
{
    if (i == args.count) {
        if (before < args.entries)
            report(context, GPUREDUCE_FAULT_LENGTH_SHORT, i, before, args.entries);
        return;
    }
    uint64_t after = load_one<int64_t>(args.offsets, i + 1);
    int64_t length = int64_t(after - uint64_t(before));
    if (length < 0)
        report(context, GPUREDUCE_FAULT_LENGTH_NEGATIVE, i, length, 0);
    else if (after > uint64_t(args.entries))
        report(context, GPUREDUCE_FAULT_LENGTH_LONG, i, length, args.entries);
}

__global__ void __launch_bounds__(kThreads) check_kernel(LaunchContext context, CheckArgs args)
{
    uint64_t i = thread_number(context);
    if (!begin_kernel(context, args) || i > args.count)
        return;
    int64_t offset = load_one<int64_t>(args.offsets, i);
    if (args.from_lengths)
        check_length(context, args, i, offset);
    else
        check_offset(context, i, args.count, i ? load_one<int64_t>(args.offsets, i - 1) : 0, offset,
                     args.entries);
}

} // namespace

Groups checked_groups(Builder &builder, const Job &job)
{
    Groups groups{job.values(GR_OFFSETS), nullptr, gr_job_groups(&job), gr_job_entries(&job)};
    builder.watch_faults();
    if (job.lengths.dtype) {
        groups.offsets = builder.scratch_values(GPUREDUCE_I64, groups.count + 1);
        running_total(builder, groups.offsets, job.values(GR_LENGTHS), groups.count);
    }
    builder.launch(
        check_kernel,
        {divide_up(groups.count + 1, kThreads), kThreads, groups.offsets.cost(groups.count)},
        {groups.offsets, groups.count, int64_t(groups.entries), job.lengths.dtype != 0});
    return groups;
}

} // namespace gr
