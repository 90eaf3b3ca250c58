// `reduce`: a whole array here, and rows or columns as equal groups of the segment kernel.
#include "kernels/cuda/reduce.cuh"

namespace gr {
namespace {

struct ReduceArgs {
    Values x;
    Sink sink;
    uint64_t count, stretch;
    void *partials;
    uint32_t blocks;
    bool packed;
};

template <class Op>
__global__ void __launch_bounds__(kReduceThreads) reduce_kernel(Frame frame, ReduceArgs args)
{
    using Acc = typename Op::Acc;
    __shared__ Acc shared[kReduceThreads / kWarp];
    if (!enter(frame))
        return;
    uint64_t begin = block_number(frame) * args.stretch;
    Acc acc[1] = {combine_block<Op>(fold_tiles<Op>(args.sink.rule, args.x, args.packed, begin,
                                                   kReduceTile<Op>,
                                                   least(args.count, begin + args.stretch)),
                                    shared)};
    if (threadIdx.x != 0)
        return;
    if (args.blocks == 1)
        args.sink.put<Op>(0, acc, args.count);
    else
        static_cast<Acc *>(args.partials)[block_number(frame)] = acc[0];
}

template <class Op>
__global__ void __launch_bounds__(kReduceThreads) total_kernel(Frame frame, ReduceArgs args)
{
    using Acc = typename Op::Acc;
    __shared__ Acc shared[kReduceThreads / kWarp];
    if (!enter(frame))
        return;
    Acc acc[1] = {Op::identity()};
#pragma unroll 8
    for (uint32_t i = threadIdx.x; i < args.blocks; i += kReduceThreads)
        acc[0] = Op::combine(acc[0], static_cast<const Acc *>(args.partials)[i]);
    acc[0] = combine_block<Op>(acc[0], shared);
    if (threadIdx.x == 0)
        args.sink.put<Op>(0, acc, args.count);
}

template <class Op>
void reduce_whole(Builder &builder, const Values &x, uint64_t count, const Sink &sink)
{
    // Measured on an H100: one block is faster up to here, and more blocks than this gain nothing.
    constexpr uint64_t kMostTilesAlone = 3;
    const uint64_t kMostBlocks = knob("K_RBLOCKS", 8192);

    uint64_t tiles = most<uint64_t>(1, divide_up(count, kReduceTile<Op>));
    uint64_t each = tiles <= kMostTilesAlone ? tiles : divide_up(tiles, kMostBlocks);
    uint32_t blocks = uint32_t(divide_up(tiles, each));
    ReduceArgs args{x,
                    sink,
                    count,
                    each * kReduceTile<Op>,
                    builder.scratch<typename Op::Acc>(blocks > 1 ? blocks : 0),
                    blocks,
                    x.allows_packs(kReduceWidth<Op>)};
    builder.launch(reduce_kernel<Op>, {blocks, kReduceThreads, x.cost(count)}, args);
    builder.launch(total_kernel<Op>, {blocks > 1, kReduceThreads, 0}, args);
}

} // namespace

void compile_reduce(Builder &builder, const Job &job)
{
    Sink sink = open_sink(builder, job);
    Rows rows = rows_of(job);
    uint64_t count = gr_array_elements(&job.x);
    if (gr_array_elements(&job.out) == 1) {
        with_operator(sink, job.x.dtype,
                      [&](auto op) { reduce_whole<decltype(op)>(builder, rows.x, count, sink); });
    } else if (job.per == GPUREDUCE_PER_COLUMN) {
        fold_groups(builder, rows, {{}, nullptr, 1, job.x.rows, job.x.rows}, sink);
    } else {
        rows.x_rows = count;
        rows.cols = 1;
        fold_groups(builder, rows, {{}, nullptr, job.x.rows, count, job.x.cols}, sink);
    }
    close_sink(builder, job, sink);
}

} // namespace gr
