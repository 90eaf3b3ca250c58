// The last step of a job that folds into scratch memory first.
#include "kernels/cuda/segment/fold.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 4;

struct FinishArgs {
    Sink sink;
    Values offsets; // if the sink is by place
    uint64_t count, cols, entries;
    bool accumulate;
};

__device__ inline uint64_t place_in_raw(const FinishArgs &args, uint64_t element)
{
    uint64_t group = element / args.cols;
    uint64_t begin = load_one<int64_t>(args.offsets, group);
    uint64_t end = least<uint64_t>(load_one<int64_t>(args.offsets, group + 1), args.entries);
    return begin < end ? begin * args.cols + element % args.cols : UINT64_MAX;
}

template <class Op>
__global__ void __launch_bounds__(kThreads) finish_kernel(Frame frame, FinishArgs args)
{
    using A = typename Op::Value;
    if (!enter(frame, args) || (frame.failed && *frame.failed))
        return;
    const Sink &sink = args.sink;
    uint64_t first = uint64_t{block_number(frame)} * kThreads * kItems + threadIdx.x;
    auto at = [&](int u, int) { return first + u * kThreads; };
    uint64_t from[kItems]; // in `raw`, or all ones to leave the element alone
#pragma unroll
    for (int u = 0; u < kItems; u++)
        from[u] = at(u, 0) >= args.count ? UINT64_MAX
                  : sink.by_place        ? place_in_raw(args, at(u, 0))
                                         : at(u, 0);
    auto has = [&](int u, int) { return from[u] != UINT64_MAX; };

    A acc[kItems][1];
    A held[kItems][1];
    load(
        Values{sink.raw, kDtypeOf<A>, false}, true, [&](int u, int) { return from[u]; }, has, acc);
    if (args.accumulate)
        load(sink.out, true, at, has, held);
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        if (args.accumulate && std::is_same_v<Op, Sum<A>> && acc[u][0] == 0)
            acc[u][0] = held[u][0]; // which keeps the sign of a zero
        else if (args.accumulate)
            acc[u][0] = Op::combine(Op::lift(sink.rule, held[u][0], 0), acc[u][0]);
        acc[u][0] = Op::value_of(sink.rule, acc[u][0]);
    }
    store(sink.out, true, at, has, acc);
}

} // namespace

Sink open_sink(Builder &builder, const Job &job, Raw raw)
{
    Sink sink{job.rule(), job.values(GR_OUT)};
    if (job.op == GPUREDUCE_ARGMIN || job.op == GPUREDUCE_ARGMAX) {
        sink.positions = static_cast<int64_t *>(sink.out.data);
        sink.out = {};
    } else if (job.positions.dtype) {
        sink.positions = static_cast<int64_t *>(job.positions.data);
    }
    sink.locates = !sink.out || job.positions.dtype;
    sink.indirect = raw == Raw::kAlways || job.has(GPUREDUCE_ACCUMULATE);
    sink.by_place = raw == Raw::kByPlace && sink.indirect && job.out.rows > gr_job_entries(&job);
    if (job.has(GPUREDUCE_ACCUMULATE) && job.operation != GPUREDUCE_REDUCE)
        builder.watch_faults();
    if (sink.indirect)
        with_arithmetic(job.out.dtype, [&](auto zero) {
            sink.raw = builder.scratch<decltype(zero)>(
                sink.by_place ? gr_job_entries(&job) * job.out.cols : gr_array_elements(&job.out));
        });
    return sink;
}

void close_sink(Builder &builder, const Job &job, const Sink &sink, const Values &offsets)
{
    if (!sink.indirect)
        return;
    uint64_t count = gr_array_elements(&job.out);
    bool accumulate = job.has(GPUREDUCE_ACCUMULATE);
    if (accumulate)
        builder.begin_commit();
    with_running_operator(job.op, job.out.dtype, [&](auto op) {
        builder.launch(finish_kernel<decltype(op)>,
                       {divide_up(count, kThreads * kItems), kThreads, 2 * sink.out.cost(count)},
                       {sink, offsets, count, job.out.cols, gr_job_entries(&job), accumulate});
    });
}

} // namespace gr
