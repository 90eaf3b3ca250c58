// The builder's bookkeeping, and the kernel that zeroes memory.
#include "kernels/cuda/core/builder.cuh"

#include <atomic>
#include <random>

namespace gr {
namespace {

constexpr unsigned kClearThreads = 256, kClearPacks = 4;

struct ClearArgs {
    char *data;
    uint64_t bytes;
    uint32_t last_block;
    unsigned each; // The number of 16-byte packs that each thread clears.
};

// This kernel lets the next one start only after all earlier kernels have ended, so the next one
// may read the job's inputs before its own pdl_wait(). Blocks clear from the end of the array
// towards its start, which leaves the start in the L2 cache for the next kernel.
__global__ void __launch_bounds__(kClearThreads) clear_kernel(LaunchContext context, ClearArgs args)
{
    if (!begin_kernel(context, args))
        return;

    uint64_t head = min<uint64_t>(args.bytes, -reinterpret_cast<uintptr_t>(args.data) % 16);
    uint64_t packs = (args.bytes - head) / 16;
    uint64_t first =
        uint64_t{args.last_block - block_number(context)} * kClearThreads * args.each + threadIdx.x;
#pragma unroll
    for (unsigned u = 0; u < kClearPacks; u++)
        if (u < args.each && first + u * kClearThreads < packs)
            reinterpret_cast<uint4 *>(args.data + head)[first + u * kClearThreads] = {};

    if (first < head)
        args.data[first] = 0;
    if (first < (args.bytes - head) % 16)
        args.data[head + packs * 16 + first] = 0;
    if (first == 0)
        seal_fault(context);
}

} // namespace

uint64_t random_word()
{
    static std::atomic<uint64_t> next = [] {
        std::random_device entropy;
        return uint64_t{entropy()} << 32 | entropy();
    }();
    return next.fetch_add(0x9e3779b97f4a7c15, std::memory_order_relaxed);
}

Builder::Builder(const gr_cuda_setting &setting, gr_cuda_program &program)
    : setting_(setting), program_(program), context_{setting.fault, nullptr, setting.abort_flag, 0,
                                                     card().is_portable},
      sealed_(setting.fault_is_clear)
{
    program.count = 0;
    program.scratch_bytes = 0;
}

void *Builder::scratch_bytes(uint64_t bytes)
{
    uintptr_t address =
        reinterpret_cast<uintptr_t>(gr_cuda_or_placeholder(setting_.scratch)) + scratch_used_;
    scratch_used_ += round_up(bytes, GR_CUDA_SCRATCH_ALIGNMENT);
    program_.scratch_bytes = max(program_.scratch_bytes, scratch_used_);
    return reinterpret_cast<void *>(address);
}

void Builder::add(const void *kernel, Grid grid, const void *args, size_t size,
                  const gr_cuda_array_list &list)
{
    require(grid.blocks < INT32_MAX && program_.count + 1 < GR_CUDA_MAX_LAUNCHES);
    if (!fits_ || grid.blocks == 0)
        return;
    gr_cuda_launch &launch = program_.launches[program_.count++];
    launch.kernel = kernel;
    launch.blocks = uint32_t(grid.blocks);
    launch.threads = grid.threads;
    launch.shared_bytes = grid.shared_bytes;
    launch.commits = committing_;
    launch.cost = grid.cost;
    launch.context = context_;
    memcpy(launch.arguments, args, size);
    launch.list = list;
}

void Builder::split_for_slicing(uint64_t block)
{
    if (!fits_ || program_.count == 0)
        return;
    gr_cuda_launch &head = program_.launches[program_.count - 1];
    if (!will_slice(head.cost) || block == 0 || block >= head.blocks)
        return;
    gr_cuda_launch &tail = program_.launches[program_.count++] = head;
    head.blocks = uint32_t(block);
    tail.blocks -= head.blocks;
    tail.context.first_block = head.blocks;
}

bool Builder::has_only_cleared() const
{
    return program_.count == 1 &&
           program_.launches[0].kernel == reinterpret_cast<const void *>(clear_kernel);
}

void Builder::clear(void *data, uint64_t bytes, bool on_host, unsigned shared_bytes)
{
    if (has_only_cleared()) {
        ClearArgs earlier;
        memcpy(&earlier, program_.launches[0].arguments, sizeof earlier);
        bool adjoins = earlier.data + earlier.bytes == data;
        if (adjoins || earlier.bytes == 0)
            program_.count = 0;
        if (adjoins) {
            data = earlier.data;
            bytes += earlier.bytes;
        }
    }
    unsigned each = bytes <= tuning::kSmallClearBytes ? 1 : kClearPacks;
    uint64_t blocks = max<uint64_t>(1, divide_up(bytes, 16 * kClearThreads * each));
    launch(clear_kernel,
           {blocks, kClearThreads, bytes * (on_host ? GR_CUDA_HOST_COST : 1), shared_bytes},
           {static_cast<char *>(data), bytes, uint32_t(blocks - 1), each});
    sealed_ = true;
}

void Builder::expect_faults()
{
    if (!sealed_)
        clear(nullptr, 0);
}

void Builder::watch_faults()
{
    if (watching_)
        return;
    watching_ = true;
    if (setting_.fault_is_clear) {
        context_.failed = reinterpret_cast<uint32_t *>(setting_.fault);
    } else {
        context_.failed = zeroed_scratch<uint32_t>(1);
    }
}

} // namespace gr
