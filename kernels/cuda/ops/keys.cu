// `keys`, which counts a table's keys, and lists them if the job has an `out`.
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/key_index.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 4;

struct KeysArgs {
    const void *anchor;
    Values count, out;
    uint64_t room;
};

__global__ void __launch_bounds__(kThreads) keys_kernel(LaunchContext context, KeysArgs args)
{
    if (!begin_kernel(context, args))
        return;
    KeyedBlock block = KeyedBlock::from_anchor(args.anchor);
    uint64_t first = uint64_t{block_number(context)} * kThreads * kBatch + threadIdx.x;
    if (first == 0)
        store_one<int64_t>(args.count, 0, block.count);
    if (block.count > args.room) {
        if (first == 0 && args.out) {
            seal_fault(context);
            report(context, GPUREDUCE_FAULT_CAPACITY, 0, block.count, int64_t(args.room));
        }
        return;
    }
    auto at = [&](int u, int) { return first + u * kThreads; };
    auto is_key = [&](int u, int) { return at(u, 0) < block.count; };
    auto has_room = [&](int u, int) { return at(u, 0) < args.room; };
    int64_t keys[kBatch][1];
    load(Values{block.keys, GPUREDUCE_I64, false}, true, at, is_key, keys);
    store(args.out, true, at, has_room, keys);
}

} // namespace

void compile_keys(Builder &builder, Job &job)
{
    Values out = job.values(GR_OUT);
    uint64_t room = out ? job.out.rows : 0;
    builder.launch(keys_kernel,
                   {max<uint64_t>(1, divide_up(room, kThreads * kBatch)), kThreads,
                    out.cost(room) + sizeof(uint64_t) * room},
                   {job.x.data, job.values(GR_RESULT_COUNT), out, room});
}

} // namespace gr
