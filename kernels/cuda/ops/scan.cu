// `scan`. A plain sum of a flat array is scanned in registers (core/flat_scan.cu), and everything
// else through shared memory (scan_tiles.cu). A segmented job first marks where its runs begin.
#include "kernels/cuda/ops/scan.cuh"

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/ops/scan_tiles.cuh"

namespace gr {
namespace {

constexpr unsigned kHeadThreads = 256;

struct HeadArgs {
    Groups groups;
    unsigned long long *heads;
    bool reverse;
};

__global__ void __launch_bounds__(kHeadThreads) head_kernel(LaunchContext context, HeadArgs args)
{
    uint64_t group = thread_number(context);
    if (!begin_kernel(context, args) || group >= args.groups.count)
        return;
    uint64_t offset = load_one<int64_t>(args.groups.offsets, group);
    uint64_t head = args.reverse ? args.groups.entries - offset : offset;
    if (head < args.groups.entries)
        atomicOr(&args.heads[head / 64], 1ULL << head % 64);
}

// Returns the bits of Heads, one for each entry.
const unsigned long long *mark_heads(Builder &builder, const Job &job, const Groups &groups)
{
    auto *heads = builder.scratch<unsigned long long>(head_words(groups.entries));
    builder.clear(heads, head_words(groups.entries) * sizeof *heads);
    builder.launch(head_kernel,
                   {divide_up(groups.count, kHeadThreads), kHeadThreads, 40 * groups.count},
                   {groups, heads, job.has(GPUREDUCE_REVERSE)});
    return heads;
}

} // namespace

ScanArgs scan_args(const Job &job)
{
    return flat_scan_args(job.values(GR_X), job.values(GR_OUT), gr_array_elements(&job.x),
                          job.has(GPUREDUCE_EXCLUSIVE));
}

void compile_scan(Builder &builder, Job &job)
{
    bool segmented = job.offsets.dtype || job.lengths.dtype;
    Groups groups = segmented ? checked_groups(builder, job) : Groups{};
    uint64_t count = gr_array_elements(&job.x);
    if (count == 0)
        return;
    Heads heads{gr_job_entries(&job), segmented ? mark_heads(builder, job, groups) : nullptr};
    bool reverse = job.has(GPUREDUCE_REVERSE);
    if (job.op == GPUREDUCE_SUM && heads.period == count && !segmented && !reverse &&
        !job.skips_nan())
        return sum_flat(builder, scan_args(job));
    uint64_t cols = job.per == GPUREDUCE_PER_COLUMN ? job.x.cols : 1;
    scan_columns(builder, {matrix_of(job.values(GR_X), count / cols, cols),
                           matrix_of(job.values(GR_OUT), count / cols, cols), job.op_params(),
                           heads, job.has(GPUREDUCE_EXCLUSIVE), reverse});
}

} // namespace gr
