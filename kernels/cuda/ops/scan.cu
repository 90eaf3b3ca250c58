// `scan`. A segmented job first marks the element at which each run begins. The scan itself then
// goes along a flat array (core/flat_scan.cu) or down the columns of a matrix (scan_columns.cu).
#include "kernels/cuda/ops/scan.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/ops/scan_columns.cuh"

namespace gr {
namespace {

constexpr unsigned kHeadThreads = 256;

struct HeadArgs {
    Groups groups;
    uint8_t *heads;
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
        args.heads[head] = 1;
}

// Returns a byte for each entry, which is set where a run begins. Entries are counted in the
// direction of the scan.
const uint8_t *mark_heads(Builder &builder, const Job &job, const Groups &groups)
{
    auto *heads = builder.scratch<uint8_t>(groups.entries);
    builder.clear(heads, groups.entries);
    builder.launch(head_kernel,
                   {divide_up(groups.count, kHeadThreads), kHeadThreads, 40 * groups.count},
                   {groups, heads, job.has(GPUREDUCE_REVERSE)});
    return heads;
}

} // namespace

ScanArgs scan_args(const Job &job)
{
    uint64_t count = gr_array_elements(&job.x);
    ScanArgs args{job.values(GR_X),    job.values(GR_OUT), job.op_params(), count, count,
                  gr_job_entries(&job)};
    args.exclusive = job.has(GPUREDUCE_EXCLUSIVE);
    args.reverse = job.has(GPUREDUCE_REVERSE);
    args.packed = args.x.allows_packs(kScanWidth) && args.out.allows_packs(kScanWidth);
    return args;
}

void compile_scan(Builder &builder, Job &job)
{
    if (job.per == GPUREDUCE_PER_COLUMN) // Such a scan reads x twice.
        stage_if_on_host(builder, job, GR_X);
    ScanArgs args = scan_args(job);
    bool segmented = job.offsets.dtype || job.lengths.dtype;
    Groups groups = segmented ? checked_groups(builder, job) : Groups{};
    if (args.count == 0)
        return;
    if (segmented)
        args.heads = mark_heads(builder, job, groups);
    if (job.per == GPUREDUCE_PER_COLUMN && job.x.cols > 1) {
        args.count = job.x.rows;
        scan_columns(builder, args, job.x.cols);
    } else {
        scan_flat(builder, args, segmented || args.period < args.count);
    }
}

} // namespace gr
