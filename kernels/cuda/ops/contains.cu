// `contains`, which tells which keys a table has.
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/key_index.cuh"

namespace gr {
namespace {

// A block lasts as long as its longest search. Few warps, each with several rounds of keys, even
// that out.
constexpr unsigned kThreads = 64;
constexpr int kRounds = 4;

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
    uint64_t first = uint64_t{block_number(context)} * kThreads * kRounds + threadIdx.x;
    auto at = [&](int u) { return first + u * kThreads; };
    auto has = [&](int u) { return at(u) < args.entries; };
    int64_t keys[kRounds];
    load_each(args.index, at, has, keys);
    KeyIndex index = KeyedBlock::from_anchor(args.anchor).index;
#pragma unroll
    for (int u = 0; u < kRounds; u++) {
        uint32_t row = index.find_together(keys[u], exchanges[threadIdx.x / kWarp]);
        if (has(u))
            args.out[at(u)] = row != kAbsent;
    }
}

} // namespace

void compile_contains(Builder &builder, Job &job)
{
    uint64_t entries = job.index.rows;
    Values index = job.values(GR_INDEX);
    uint64_t cost =
        index.cost(entries) + job.values(GR_OUT).cost(entries) + 2 * sizeof(gr_bucket) * entries;
    builder.launch(contains_kernel, {divide_up(entries, kThreads * kRounds), kThreads, cost},
                   {job.x.data, index, static_cast<int32_t *>(job.out.data), entries});
}

} // namespace gr
