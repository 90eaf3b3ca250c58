// `add`, which adds to the rows that an index names. A scatter sums the deltas of each id into its
// leader's row of scratch memory. The old rows are added there, and the results are stored as `set`
// would store them.
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/encode.cuh"
#include "kernels/cuda/table/write.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 4;

struct AddArgs {
    Destination to;
    const int64_t *targets;
    Values sums, results;
    uint64_t count;
};

template <class A>
__global__ void __launch_bounds__(kThreads) add_old_kernel(LaunchContext context, AddArgs args)
{
    if (!begin_kernel(context, args))
        return;
    Destination old = args.to.in_use();
    uint64_t first = uint64_t{block_number(context)} * kThreads * kBatch + threadIdx.x;
    auto at = [&](int u, int = 0) { return first + u * kThreads; };
    int64_t target[kBatch];
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        target[u] = at(u) < args.count ? args.targets[at(u) / old.cols] : kNoRow;
    auto leads = [&](int u, int) { return target[u] != kNoRow; };
    // A new key's row lies beyond those in use, and so starts as zeros.
    auto is_old = [&](int u, int) { return uint64_t(target[u]) < old.rows; };
    auto old_at = [&](int u, int) { return target[u] * old.cols + at(u) % old.cols; };

    A sum[kBatch][1];
    A held[kBatch][1];
    load(args.sums, true, at, leads, sum);
    load(old.out, true, old_at, is_old, held);
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        sum[u][0] += held[u][0];
    store(args.results, true, at, leads, sum);
}

// Returns a row for each entry, in which a leader has the sum of its id's deltas.
Values sum_deltas(Builder &builder, Job job, int32_t *labels, gpureduce_dtype arithmetic)
{
    Values sums = builder.scratch_values(arithmetic, gr_array_elements(&job.x));
    builder.with_temporary_scratch([&] {
        convert_x(builder, job, arithmetic);
        job.operation = GPUREDUCE_SCATTER;
        job.flags |= GPUREDUCE_SKIP_INVALID;
        job.may_pad = false;
        job.out.rows = job.x.rows;
        substitute(job, GR_INDEX, {labels, GPUREDUCE_I32, false});
        substitute(job, GR_OUT, sums);
        compile_scatter(builder, job);
    });
    return sums;
}

} // namespace

void compile_add(Builder &builder, Job &job)
{
    builder.watch_faults();
    Ids ids = ids_of(builder, job);
    WritePlan plan = plan_write(builder, job, ids, Leader::kFirst);
    uint64_t count = gr_array_elements(&job.x);
    if (count == 0)
        return;

    bool is_f64 = job.x.dtype == GPUREDUCE_F64 || job.out.dtype == GPUREDUCE_F64;
    Values sums = sum_deltas(builder, job, plan.labels, is_f64 ? GPUREDUCE_F64 : GPUREDUCE_F32);
    Values results =
        sums.dtype == job.out.dtype ? sums : builder.scratch_values(job.out.dtype, count);
    Destination to(job);
    uint64_t cost =
        sums.cost(count) + results.cost(count) + to.out.lookup_cost(ids.entries, to.cols);
    builder.launch(is_f64 ? add_old_kernel<double> : add_old_kernel<float>,
                   {divide_up(count, kThreads * kBatch), kThreads, cost},
                   {to, plan.targets, sums, results, count});
    commit_write(builder, job, ids, plan, results);
}

} // namespace gr
