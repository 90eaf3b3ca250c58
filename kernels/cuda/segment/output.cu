// Sets up a job's output, and has the kernel that moves accumulators from scratch memory into
// `out`, where it may also combine them with what `out` holds.
#include "kernels/cuda/segment/output.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 4;

struct FinishArgs {
    Output output;
    Values offsets; // These are used only if the output is by place.
    uint64_t count, cols, entries;
    bool accumulate;
};

// For an output by place, finds the accumulator of an element of `out`. It returns UINT64_MAX if
// the element's group is empty.
__device__ inline uint64_t accumulator_of(const FinishArgs &args, uint64_t element)
{
    uint64_t group = element / args.cols;
    uint64_t begin = load_one<int64_t>(args.offsets, group);
    uint64_t end = min<uint64_t>(load_one<int64_t>(args.offsets, group + 1), args.entries);
    return begin < end ? begin * args.cols + element % args.cols : UINT64_MAX;
}

template <class Op>
__global__ void __launch_bounds__(kThreads) finish_kernel(LaunchContext context, FinishArgs args)
{
    using A = typename Op::Value;
    if (!begin_kernel(context, args) || (context.failed && *context.failed))
        return;
    const Output &output = args.output;
    uint64_t first = uint64_t{block_number(context)} * kThreads * kItems + threadIdx.x;
    auto at = [&](int u, int) { return first + u * kThreads; };
    uint64_t from[kItems]; // Each element's accumulator, or UINT64_MAX to leave it unchanged.
#pragma unroll
    for (int u = 0; u < kItems; u++)
        from[u] = at(u, 0) >= args.count ? UINT64_MAX
                  : output.by_place      ? accumulator_of(args, at(u, 0))
                                         : at(u, 0);
    auto has = [&](int u, int) { return from[u] != UINT64_MAX; };

    A acc[kItems][1];
    A held[kItems][1];
    load(
        Values{output.accumulators, kDtypeOf<A>, false}, true, [&](int u, int) { return from[u]; },
        has, acc);
    if (args.accumulate)
        load(output.out, true, at, has, held);
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        if (args.accumulate && std::is_same_v<Op, Sum<A>> && acc[u][0] == 0)
            acc[u][0] = held[u][0]; // Adding zero would turn a held -0 into +0.
        else if (args.accumulate)
            acc[u][0] = Op::combine(Op::lift(output.params, held[u][0], 0), acc[u][0]);
        acc[u][0] = Op::value_of(output.params, acc[u][0]);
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
    output.by_place =
        indirect == Indirect::kByPlace && output.indirect && job.out.rows > gr_job_entries(&job);
    if (job.has(GPUREDUCE_ACCUMULATE) && !gr_job_is(&job, GR_FOLDS_AXIS))
        builder.watch_faults();
    if (output.indirect)
        with_arithmetic(job.out.dtype, [&](auto zero) {
            output.accumulators = builder.scratch<decltype(zero)>(
                output.by_place ? gr_job_entries(&job) * job.out.cols
                                : gr_array_elements(&job.out));
        });
    return output;
}

void finish_output(Builder &builder, const Job &job, const Output &output, const Values &offsets)
{
    if (!output.indirect)
        return;
    uint64_t count = gr_array_elements(&job.out);
    bool accumulate = job.has(GPUREDUCE_ACCUMULATE);
    if (accumulate)
        builder.begin_commit();
    with_running_operator(job.op, job.out.dtype, [&](auto op) {
        builder.launch(finish_kernel<decltype(op)>,
                       {divide_up(count, kThreads * kItems), kThreads, 2 * output.out.cost(count)},
                       {output, offsets, count, job.out.cols, gr_job_entries(&job), accumulate});
    });
}

} // namespace gr
