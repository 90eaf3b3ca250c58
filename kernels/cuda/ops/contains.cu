// `contains`, which tells which keys a table has.
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/key_index.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;

struct ContainsArgs {
    const void *anchor;
    Values index;
    int32_t *out;
    uint64_t entries;
};

__global__ void __launch_bounds__(kThreads)
    contains_kernel(LaunchContext context, ContainsArgs args)
{
    uint64_t entry = thread_number(context);
    if (!begin_kernel(context, args) || entry >= args.entries)
        return;
    auto key = load_one<int64_t>(args.index, entry);
    args.out[entry] = KeyedBlock::from_anchor(args.anchor).index.find(key) != kAbsent;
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
