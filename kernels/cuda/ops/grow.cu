// `grow`, which builds a keyed table again in a new block, while other jobs read the old one. The
// host does not know how many keys there are, so the grids are those of a full block.
#include "kernels/cuda/core/device_copy.cuh"
#include "kernels/cuda/core/entry_passes.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/key_index.cuh"

namespace gr {
namespace {

struct GrowArgs {
    void *anchor;
    KeyedBlock to;
    uint64_t row_bytes;
    uint32_t entries;
};

struct CopyKeys {
    static __device__ void run(const LaunchContext &, const GrowArgs &args, uint32_t row)
    {
        KeyedBlock from = KeyedBlock::from_anchor(args.anchor);
        if (row < from.count)
            args.to.insert(from.keys[row], row);
    }
};

__global__ void __launch_bounds__(kCopyThreads) rows_kernel(LaunchContext context, GrowArgs args)
{
    if (!begin_kernel(context, args))
        return;
    KeyedBlock from = KeyedBlock::from_anchor(args.anchor);
    copy_share<uint4>(context, args.to.rows, from.rows, from.count * args.row_bytes);
}

__global__ void publish_kernel(LaunchContext context, GrowArgs args)
{
    if (!begin_kernel(context, args))
        return;
    const KeyedBlock &to = args.to;
    *to.header = {to.index.seed, to.capacity, KeyedBlock::from_anchor(args.anchor).count};
    asm volatile("st.release.gpu.u64 [%0], %1;" ::"l"(args.anchor), "l"(to.header) : "memory");
}

} // namespace

void compile_grow(Builder &builder, Job &job)
{
    builder.require(job.groups <= GR_MAX_KEYS);
    auto capacity = uint32_t(job.groups);
    GrowArgs args{
        job.x.data,
        KeyedBlock::at(gr_cuda_or_placeholder(job.out.data), {random_word(), capacity, 0}),
        gr_row_bytes(job.x.dtype, job.x.cols), capacity};
    uint64_t bytes = capacity * args.row_bytes;
    run_passes<CopyKeys>(builder, args);
    builder.launch(rows_kernel, copy_grid<uint4>(bytes, 2 * bytes), args);
    builder.begin_commit();
    builder.launch(publish_kernel, {1, 1, 0}, args);
}

} // namespace gr
