// Checks a job's offsets, or turns its lengths into checked offsets.
#include "kernels/cuda/group/offsets_check.cuh"

#include "kernels/cuda/core/flat_scan.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 4;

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

// Reports what is wrong with length i, or with the step from offset i to the next. Offsets 0 and
// `count` have rules of their own, and come here in any case.
__device__ void check_closely(const LaunchContext &context, const CheckArgs &args, uint64_t i)
{
    auto offset = [&](uint64_t at) { return load_one<int64_t>(args.offsets, at); };
    if (args.from_lengths)
        return check_length(context, args, i, offset(i));
    for (uint64_t at = i; at <= min(i + 1, args.count); at++)
        check_offset(context, at, args.count, at ? offset(at - 1) : 0, offset(at), args.entries);
}

__global__ void __launch_bounds__(kThreads) check_kernel(LaunchContext context, CheckArgs args)
{
    uint64_t first = uint64_t{block_number(context)} * kThreads * kItems + threadIdx.x;
    auto at = [&](int u) { return first + u * kThreads; };
    if (!begin_kernel(context, args))
        return;
    // Each offset comes with the one after it. An offset past the last reads as the last.
    int64_t offsets[2 * kItems];
    load_each(
        args.offsets, [&](int i) { return min(at(i / 2) + i % 2, args.count); }, Always{}, offsets);
    unsigned doubtful = 0;
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        auto before = uint64_t(offsets[2 * u]);
        auto after = uint64_t(offsets[2 * u + 1]);
        bool is_end = at(u) == 0 || at(u) == args.count;
        doubtful |= unsigned{at(u) <= args.count &&
                             (is_end || before > after || after > uint64_t(args.entries))}
                    << u;
    }
    for (; doubtful; doubtful &= doubtful - 1)
        check_closely(context, args, at(__ffs(int(doubtful)) - 1));
}

void launch_check(Builder &builder, const Groups &groups, bool from_lengths)
{
    builder.launch(check_kernel,
                   {divide_up(groups.count + 1, kThreads * kItems), kThreads,
                    groups.offsets.cost(groups.count)},
                   {groups.offsets, groups.count, int64_t(groups.entries), from_lengths});
}

} // namespace

Groups groups_of(Builder &builder, const Job &job)
{
    Groups groups{job.values(GR_OFFSETS), nullptr, gr_job_groups(&job), gr_job_entries(&job)};
    builder.watch_faults();
    groups.is_unchecked = !job.lengths.dtype;
    if (job.lengths.dtype) {
        groups.offsets = builder.scratch_values(GPUREDUCE_I64, groups.count + 1);
        running_total(builder, groups.offsets, job.values(GR_LENGTHS), groups.count);
        launch_check(builder, groups, true);
    }
    return groups;
}

void check_groups(Builder &builder, Groups &groups)
{
    if (groups.is_unchecked)
        launch_check(builder, groups, false);
    groups.is_unchecked = false;
}

} // namespace gr
