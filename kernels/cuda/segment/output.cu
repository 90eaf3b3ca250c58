// Sets up a job's output, and has the kernel that moves accumulators from scratch memory into
// `out`, where it may also combine them with what `out` holds.
#include "kernels/cuda/segment/output.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 4;

struct FinishArgs {
    Output output;
    Renumbering renumbering;
    uint64_t count, cols;
    bool accumulate;
};

template <class Op>
__global__ void __launch_bounds__(kThreads) finish_kernel(LaunchContext context, FinishArgs args)
{
    using A = typename Op::Value;
    if (!begin_kernel(context, args) || (context.failed && *context.failed))
        return;
    const Output &output = args.output;
    uint64_t first = uint64_t{block_number(context)} * kThreads * kItems + threadIdx.x;
    auto from = [&](int u, int = 0) { return first + u * kThreads; };
    uint64_t to[kItems]; // Each accumulator's element of `out`, or UINT64_MAX if it has none.
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        to[u] = from(u) < args.count ? from(u) : UINT64_MAX;
        if (args.renumbering.rows && from(u) < args.count) {
            int64_t row = args.renumbering.row_of(from(u) / args.cols);
            to[u] = uint64_t(row) >= args.renumbering.bound ? UINT64_MAX
                                                            : row * args.cols + from(u) % args.cols;
        }
    }
    auto at = [&](int u, int) { return to[u]; };
    auto has = [&](int u, int) { return to[u] != UINT64_MAX; };

    A acc[kItems][1];
    A held[kItems][1];
    load(Values{output.accumulators, kDtypeOf<A>, false}, true, from, has, acc);
    if (args.accumulate)
        load(output.out, true, at, has, held);
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        if (output.params.skips_nan)
            acc[u][0] = Op::lift(output.params, acc[u][0], 0);
        acc[u][0] = args.accumulate ? accumulated<Op>(output.params, held[u][0], acc[u][0])
                                    : Op::value_of(output.params, acc[u][0]);
    }
    store(output.out, true, at, has, acc);
}

} // namespace

Output begin_output(Builder &builder, const Job &job, Indirect indirect)
{
    Output output{job.op_params(), job.values(GR_OUT)};
    if (job.op == GPUREDUCE_ARGMIN || job.op == GPUREDUCE_ARGMAX) {
        output.positions = static_cast<int64_t *>(output.out.data);
        output.out = {};
    } else if (job.positions.dtype) {
        output.positions = static_cast<int64_t *>(job.positions.data);
    }
    output.has_positions = !output.out || job.positions.dtype;
    output.indirect = indirect == Indirect::kAlways || job.has(GPUREDUCE_ACCUMULATE);
    if (job.has(GPUREDUCE_ACCUMULATE) && !gr_job_is(&job, GR_FOLDS_AXIS))
        builder.watch_faults();
    if (output.indirect)
        with_arithmetic(job.out.dtype, [&](auto zero) {
            output.accumulators = builder.scratch<decltype(zero)>(gr_array_elements(&job.out));
        });
    // SkipNan's accumulators are too large to keep, so it puts results in their place. That of an
    // empty group must then leave `out` as it is.
    if (output.indirect && output.params.skips_nan) {
        output.indirect = false;
        output.out = {output.accumulators, gr_dtype_arithmetic(job.out.dtype), false};
        output.params.fill = job.op == GPUREDUCE_MIN ? INFINITY : -INFINITY;
    }
    return output;
}

void finish_output(Builder &builder, const Job &job, Output output)
{
    if (!output.accumulators)
        return;
    output.out = job.values(GR_OUT);
    uint64_t count = gr_array_elements(&job.out);
    bool accumulate = job.has(GPUREDUCE_ACCUMULATE);
    if (accumulate)
        builder.begin_commit();
    with_running_operator(job.op, job.out.dtype, [&](auto op) {
        builder.launch(finish_kernel<decltype(op)>,
                       {divide_up(count, kThreads * kItems), kThreads, 2 * output.out.cost(count)},
                       {output, job.renumbering, count, job.out.cols, accumulate});
    });
}

} // namespace gr
