// Reading narrow rows in the order of a sorted index wastes most of each memory sector. Here the
// rows move with their keys instead. Up to two passes of radix partitioning (bucket_pass.cu) split
// the entries into buckets of a few hundred groups, and each bucket is then folded in shared memory
// (bucket_fold.cu). A job with that few groups takes no pass, and reads its arrays once.
#include "kernels/cuda/scatter/buckets.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/scatter/atomics.cuh"
#include "kernels/cuda/scatter/bucket_fold.cuh"

namespace gr {
namespace {

using buckets::kMaxBits;

// The documented bound on scratch memory for each entry, and the part of it that the passes must
// leave for the carries of the fold. Those of a shorter job fit in the bound's fixed part.
constexpr uint64_t kScratchBytes = 24, kCarryBytes = 1, kFixedCarriesMaxEntries = 1 << 26;

// How the bits of a group's number are divided, from the top down.
struct Digits {
    int passes;
    unsigned bits[2];
    unsigned bucket_groups;
};

Digits digits_of(const Job &job)
{
    unsigned max_groups = buckets::max_bucket_groups({job.op_params()}, job.x.dtype, job.x.cols);
    if (job.out.rows <= max_groups)
        return {0, {}, unsigned(job.out.rows)};
    // Narrow digits give long runs, which are written faster. The keys keep 16 bits after a pass.
    unsigned all = log2_up(job.out.rows);
    unsigned max_low = log2_up(max_groups + 1) - 1;
    if (all <= max_low + kMaxBits) {
        unsigned low = min(max_low, max(all / 2, all - min(all, tuning::kBucketsUsualBits)));
        return {1, {all - low}, 1U << low};
    }
    unsigned second = min((all - max_low) / 2, 16 - max_low);
    unsigned first = all - max_low - second;
    return {first <= kMaxBits ? 2 : -1, {first, second}, 1U << max_low};
}

constexpr unsigned kSampleThreads = 1024;

struct SampleArgs {
    Values index;
    uint64_t entries, near;
    uint32_t *skips; // Whether to skip the atomics, and whether to skip the buckets.
};

// Chooses atomics if most sampled entries have a group near that of the entry before.
__global__ void __launch_bounds__(kSampleThreads)
    sample_kernel(LaunchContext context, SampleArgs args)
{
    bool runs = begin_kernel(context, args);
    uint64_t stratum = (args.entries - 1) / kSampleThreads;
    uint64_t at = threadIdx.x * stratum + __umulhi(threadIdx.x * 0x9e3779b1U, uint32_t(stratum));
    int64_t groups[2];
    load_each(
        args.index, [&](int u) { return at + u; }, [&](int) { return runs; }, groups);
    bool is_near = uint64_t(groups[1]) - uint64_t(groups[0]) + args.near <= 2 * args.near;
    bool is_sorted = __syncthreads_count(is_near) > int(kSampleThreads / 2);
    if (threadIdx.x < 2)
        args.skips[threadIdx.x] = !runs || is_sorted == (threadIdx.x == 1);
}

} // namespace

int bucket_passes(const Job &job)
{
    return job.index.rows < INT32_MAX - buckets::kMaxHeight ? digits_of(job).passes : -1;
}

void fold_by_buckets(Builder &builder, const Job &job, uint32_t index_fault, const Output &output)
{
    Digits digits = digits_of(job);
    Values index = digits.passes ? snapshot(builder, job, GR_INDEX) : job.values(GR_INDEX);
    buckets::Entries entries{
        {{}, nullptr, 1, job.index.rows},
        {index.data, gr_dtype_size(index.dtype), uint32_t(job.out.rows), index_fault},
        matrix_of(job.values(GR_X), job.index.rows, job.x.cols),
        nullptr,
        kScratchBytes - job.index_scratch_bytes};
    if (index_fault)
        builder.expect_faults();

    // A pass moves the rows if that leaves the later pass room to move their positions.
    constexpr uint64_t kKeyBytes = sizeof(uint16_t), kPositionBytes = kKeyBytes + sizeof(uint32_t);
    uint64_t moved_bytes = kKeyBytes + entries.rows.row_bytes();
    uint64_t carry_bytes = job.index.rows > kFixedCarriesMaxEntries ? kCarryBytes : 0;
    unsigned shift = log2_up(job.out.rows);
    for (int pass = 0; pass < digits.passes; pass++) {
        uint64_t needed = moved_bytes + (digits.passes - 1 - pass) * kPositionBytes + carry_bytes;
        bool moves_rows = !entries.positions && needed <= entries.spare_bytes;
        shift -= digits.bits[pass];
        entries = split_buckets(builder, entries, shift, digits.bits[pass], moves_rows);
    }
    fold_buckets(builder, entries, job.out.rows, digits.bucket_groups, output);
}

void sum_by_buckets(Builder &builder, const AnyOrderSum &sum)
{
    Job job = sum.job;
    if (job.is_client_writable(GR_INDEX))
        stage(builder, job, GR_INDEX);
    auto *skips = builder.scratch<uint32_t>(2);
    builder.expect_faults();
    builder.launch(
        sample_kernel, {1, kSampleThreads, 0},
        {job.values(GR_INDEX), job.index.rows, tuning::kSortedMaxStep / job.x.cols, skips});
    builder.unless(skips, [&] { sum_by_atomics(builder, {job, sum.sums, sum.index_fault}); });
    Output output{job.op_params()};
    output.accumulators = sum.sums;
    output.indirect = true;
    builder.unless(skips + 1, [&] { fold_by_buckets(builder, job, sum.index_fault, output); });
}

} // namespace gr
