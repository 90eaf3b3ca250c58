// Checks a job's offsets, or turns its lengths into checked offsets.
#include "kernels/cuda/group/offsets_check.cuh"

#include "kernels/cuda/core/flat_scan.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 4;
constexpr unsigned kBatch = kThreads * kItems;
// A block takes several batches, so that there are few blocks to start if the check is skipped.
constexpr uint64_t kUsualMaxBlocks = 2048, kMaxBatchesEach = 128;

struct CheckArgs {
    Values offsets;
    uint64_t count;
    int64_t entries;
    uint32_t batches_each;
    bool from_lengths;
};

// Reports what is wrong with length i, or with the step from offset i to the next. Offsets 0 and
// `count` have rules of their own, and come here in any case. A length is recovered from the
// running total, which a client cannot rewrite as it could the lengths.
__device__ void check_closely(const LaunchContext &context, const CheckArgs &args, uint64_t i)
{
    auto offset = [&](uint64_t at) { return load_one<int64_t>(args.offsets, at); };
    if (args.from_lengths && i == args.count)
        return check_total(context, i, offset(i), args.entries);
    if (args.from_lengths)
        return check_length(context, i, offset(i), int64_t(uint64_t(offset(i + 1)) - offset(i)),
                            args.entries);
    for (uint64_t at = i; at <= min(i + 1, args.count); at++)
        check_offset(context, at, args.count, at ? offset(at - 1) : 0, offset(at), args.entries);
}

__device__ __forceinline__ void check_batch(const LaunchContext &context, const CheckArgs &args,
                                            uint64_t batch)
{
    auto at = [&](int u) { return batch * kBatch + u * kThreads + threadIdx.x; };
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

__global__ void __launch_bounds__(kThreads) check_kernel(LaunchContext context, CheckArgs args)
{
    uint64_t first = uint64_t{block_number(context)} * args.batches_each;
    if (!begin_kernel(context, args))
        return;
#pragma unroll 1
    for (uint64_t batch = first; batch < first + args.batches_each; batch++)
        check_batch(context, args, batch);
}

void launch_check(Builder &builder, const Groups &groups, bool from_lengths)
{
    uint64_t batches = divide_up(groups.count + 1, kBatch);
    auto each = uint32_t(min(divide_up(batches, kUsualMaxBlocks), kMaxBatchesEach));
    builder.launch(check_kernel,
                   {divide_up(batches, each), kThreads, groups.offsets.cost(groups.count)},
                   {groups.offsets, groups.count, int64_t(groups.entries), each, from_lengths});
}

} // namespace

Groups groups_of_lengths(Builder &builder, const Values &lengths, uint64_t count, uint64_t entries)
{
    builder.watch_faults();
    Groups groups{builder.scratch_values(GPUREDUCE_I64, count + 1), nullptr, count, entries};
    running_total(builder, groups.offsets, lengths, count);
    launch_check(builder, groups, true);
    return groups;
}

Groups groups_of(Builder &builder, const Job &job)
{
    Groups groups{job.values(GR_OFFSETS), nullptr, gr_job_groups(&job), gr_job_entries(&job)};
    if (job.lengths.dtype)
        return groups_of_lengths(builder, job.values(GR_LENGTHS), groups.count, groups.entries);
    builder.watch_faults();
    groups.is_unchecked = true;
    return groups;
}

void check_groups(Builder &builder, Groups &groups)
{
    if (groups.is_unchecked)
        launch_check(builder, groups, false);
    groups.is_unchecked = false;
}

} // namespace gr
