// The last step of a job that folds into scratch memory first.
#include "kernels/cuda/fold.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 4;

struct FinishArgs {
    Sink sink;
    uint64_t count;
    bool accumulate;
};

template <class Op>
__global__ void __launch_bounds__(kThreads) finish_kernel(Frame frame, FinishArgs args)
{
    using A = typename Op::Value;
    if (!enter(frame, args) || (frame.failed && *frame.failed))
        return;
    const Sink &sink = args.sink;
    uint64_t first = uint64_t{block_number(frame)} * kThreads * kItems + threadIdx.x;
    auto at = [&](int u, int) { return first + u * kThreads; };
    auto has = [&](int u, int) { return at(u, 0) < args.count; };

    A acc[kItems][1];
    A held[kItems][1];
    load(Values{sink.raw, kDtypeOf<A>, false}, true, at, has, acc);
    if (args.accumulate)
        load(sink.out, true, at, has, held);
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        if (args.accumulate)
            acc[u][0] = Op::combine(Op::lift(sink.rule, held[u][0], 0), acc[u][0]);
        acc[u][0] = Op::value_of(sink.rule, acc[u][0]);
    }
    store(sink.out, true, at, has, acc);
}

} // namespace

Sink open_sink(Builder &builder, const Job &job, bool indirect)
{
    Sink sink{job.rule(), job.values(GR_OUT)};
    if (job.op == GPUREDUCE_ARGMIN || job.op == GPUREDUCE_ARGMAX) {
        sink.positions = static_cast<int64_t *>(sink.out.data);
        sink.out = {};
    } else if (job.positions.dtype) {
        sink.positions = static_cast<int64_t *>(job.positions.data);
    }
    sink.locates = !sink.out || job.positions.dtype;
    sink.indirect = indirect || job.has(GPUREDUCE_ACCUMULATE);
    if (job.has(GPUREDUCE_ACCUMULATE) && job.operation != GPUREDUCE_REDUCE)
        builder.watch_faults();
    if (sink.indirect)
        with_arithmetic(job.out.dtype, [&](auto zero) {
            sink.raw = builder.scratch<decltype(zero)>(gr_array_elements(&job.out));
        });
    return sink;
}

void close_sink(Builder &builder, const Job &job, const Sink &sink)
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
                       {sink, count, accumulate});
    });
}

} // namespace gr
