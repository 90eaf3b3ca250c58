// `contains`, which tells which keys a table has.
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/key_index.cuh"

namespace gr {
namespace {

// A block lasts as long as its longest search, so blocks of 256 threads take a fifth longer (H200).
constexpr unsigned kThreads = 64;

struct ContainsArgs {
    const void *anchor;
    Values index;
    int32_t *out;
    uint64_t entries;
};

__global__ void __launch_bounds__(kThreads)
    contains_kernel(LaunchContext context, ContainsArgs args)
{
    __shared__ KeyIndex::Exchange exchanges[kThreads / kWarp];
    if (!begin_kernel(context, args))
        return;
    uint64_t entry = thread_number(context);
    // Lanes beyond the last entry still help to read the others' buckets.
    auto key = load_one<int64_t>(args.index, min(entry, args.entries - 1));
    KeyIndex index = KeyedBlock::from_anchor(args.anchor).index;
    uint32_t row = index.find_together(key, exchanges[threadIdx.x / kWarp]);
    if (entry < args.entries)
        args.out[entry] = row != kAbsent;
}

} // namespace

void compile_contains(Builder &builder, Job &job)
{
    uint64_t entries = job.index.rows;
    Values index = job.values(GR_INDEX);
    uint64_t cost =
        index.cost(entries) + job.values(GR_OUT).cost(entries) + 2 * sizeof(gr_bucket) * entries;
    builder.launch(contains_kernel, {divide_up(entries, kThreads), kThreads, cost},
                   {job.x.data, index, static_cast<int32_t *>(job.out.data), entries});
}

} // namespace gr
