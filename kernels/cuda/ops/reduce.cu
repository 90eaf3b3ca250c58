// `reduce`. The sum or the extreme of a whole array is found by the kernel here, in registers and
// in one launch. Everything else is a fold of rows or columns (reduce_lines.cu).
#include "kernels/cuda/ops/reduce.cuh"

#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/ops/reduce_lines.cuh"
#include "kernels/cuda/segment/output.cuh"
#include "kernels/cuda/segment/tally.cuh"

namespace gr {
namespace {

// The result of one block, on its way to the last block of the same launch, which combines them
// all. Scratch memory may hold anything, and clearing it would take a second launch. A result is
// therefore marked as ready by a 64-bit tag that is new for each job. The reader erases the tag,
// because a graph may replay the job with the same one.
template <class Acc>
struct alignas(16) BlockResult {
    // Each pair of words holds 64 bits of the result, and each word holds half of the tag.
    static constexpr int kPairs = divide_up(sizeof(Acc), 8);
    uint64_t words[kPairs][2];

    __device__ void store(int pair, uint64_t low, uint64_t high)
    {
        asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(words[pair]), "l"(low),
                     "l"(high)
                     : "memory");
    }

    __device__ void publish(const Acc &acc, uint64_t tag)
    {
        uint32_t bits[kPairs][2] = {};
        memcpy(bits, &acc, sizeof acc);
#pragma unroll
        for (int i = 0; i < kPairs; i++)
            store(i, tag << 32 | bits[i][0], tag >> 32 << 32 | bits[i][1]);
    }

    __device__ Acc consume(uint64_t tag)
    {
        uint32_t bits[kPairs][2];
#pragma unroll
        for (int i = 0; i < kPairs; i++) {
            uint64_t low = 0;
            uint64_t high = 0;
            // NOLINTNEXTLINE(bugprone-infinite-loop): the check does not read asm
            while ((low >> 32 | high >> 32 << 32) != tag)
                asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                             : "=l"(low), "=l"(high)
                             : "l"(words[i])
                             : "memory");
            bits[i][0] = uint32_t(low);
            bits[i][1] = uint32_t(high);
            store(i, 0, 0);
        }
        Acc acc;
        memcpy(&acc, bits, sizeof acc);
        return acc;
    }
};

// Returns a tag that no client can guess. Neither half is zero, which marks an erased result.
uint64_t fresh_tag()
{
    return random_word() | 0x8000000080000000;
}

struct ReduceArgs {
    Values x;
    Output output;
    uint64_t count, chunk, tag;
    void *block_results;
    // The number of blocks that publish a result, which one more block then combines. It is 0 if a
    // single block does the whole job.
    uint32_t producers;
    uint32_t ahead_bytes; // The size of a tile in bytes, or 0 not to prefetch.
    bool packed;
};

// The blocks of one wave take tiles in turn, and not each a contiguous range, because memory
// is 1.5% faster when all reads are close together (H100).
constexpr uint32_t kResidentBlocks = tuning::kReduceResidentBlocks;

enum class Variant : uint8_t {
    kAny,
    // Each block has one tile, and x has the type that is computed in. Knowing that at compile time
    // saves 6% (H100).
    kOneTile,
    // x is in host memory, and the launch will be cut into parts. Each part lets the next one start
    // when it is three quarters done, and that one reads without waiting. The bus therefore stays
    // busy while a part's last blocks end.
    kPipelined
};

template <class Op, Variant kVariant>
__global__ void __launch_bounds__(kReduceThreads, blocks_per_sm(kReduceThreads, 6))
    reduce_kernel(LaunchContext context, ReduceArgs args)
{
    using Acc = typename Op::Acc;
    constexpr bool kOneTile = kVariant == Variant::kOneTile;
    constexpr uint64_t kTile = kReduceTile<Op>;
    __shared__ Acc shared[kReduceThreads / kWarp];
    auto *block_results = static_cast<BlockResult<Acc> *>(args.block_results);
    uint32_t block = block_number(context);
    uint32_t wave_first =
        block < args.producers ? block / kResidentBlocks * kResidentBlocks : block;
    uint32_t wave_blocks =
        block < args.producers ? min(kResidentBlocks, args.producers - wave_first) : 1;
    uint64_t begin = wave_first * args.chunk + (block - wave_first) * kTile;
    uint64_t end = min(args.count, (wave_first + wave_blocks) * args.chunk);
    const char *tile = static_cast<const char *>(args.x.data) + begin * (args.ahead_bytes / kTile);
    bool is_ahead = args.ahead_bytes && begin + kTile <= end;
    // The first tile can be on its way from memory while the previous kernel ends. If that tile is
    // all that the block reads, the next kernel is held back until it has arrived, so that the two
    // kernels' prefetches do not compete.
    if (is_ahead)
        prefetch(context, tile, args.ahead_bytes);
    Acc acc[1] = {Op::identity()};
    if (kVariant == Variant::kPipelined) {
        if (context.first_block == 0)
            pdl_wait();
        uint64_t handoff = begin + args.chunk / kTile * 3 / 4 * wave_blocks * kTile;
        if (abort_flag_is_clear(context))
            acc[0] = fold_tiles<Op>(args.output.params, args.x, args.packed, begin,
                                    min(handoff, end), wave_blocks * kTile);
        begin = handoff;
    }
    if (!begin_kernel(context, args, kOneTile ? Start::kHoldingDependents : Start::kUsual))
        return;

    if (kOneTile && is_ahead) {
        Values x{const_cast<char *>(tile), kDtypeOf<typename Op::Value>};
        acc[0] = fold_tiles<Op>(args.output.params, x, true, 0, kTile);
    } else if (begin < end) {
        acc[0] = fold_tiles<Op>(args.output.params, args.x, args.packed, begin, end,
                                wave_blocks * kTile, acc[0]);
    }
    pdl_launch_dependents();
    if (block == args.producers)
        for (uint32_t producer = threadIdx.x; producer < args.producers; producer += kReduceThreads)
            acc[0] = Op::combine(acc[0], block_results[producer].consume(args.tag));
    acc[0] = combine_block<Op>(acc[0], shared);
    if (threadIdx.x == 0 && block == args.producers)
        args.output.put<Op>(0, acc, args.count);
    else if (threadIdx.x == 0)
        block_results[block].publish(acc[0], args.tag);
}

template <class Op>
void reduce_whole(Builder &builder, const Values &x, uint64_t count, const Output &output)
{
    constexpr uint64_t kMaxTilesEach = 256; // This bounds a block's time and its rounding error.

    uint64_t tiles = max<uint64_t>(1, divide_up(count, kReduceTile<Op>));
    uint64_t each =
        tiles <= tuning::kReduceMaxTilesAlone
            ? tiles
            : divide_up(tiles, blocks_in_waves(tiles, tuning::kReduceWave, kMaxTilesEach));
    uint32_t producers = each == tiles ? 0 : uint32_t(divide_up(tiles, each));
    bool prefetches = producers && !x.on_host && reinterpret_cast<uintptr_t>(x.data) % 16 == 0;
    auto kernel = reduce_kernel<Op, Variant::kAny>;
    if (prefetches && each == 1 && x.dtype == kDtypeOf<typename Op::Value>)
        kernel = reduce_kernel<Op, Variant::kOneTile>;
    else if (x.on_host && builder.will_slice(x.cost(count)))
        kernel = reduce_kernel<Op, Variant::kPipelined>;
    builder.launch(kernel, {producers + 1, kReduceThreads, x.cost(count)},
                   {x, output, count, each * kReduceTile<Op>, fresh_tag(),
                    builder.scratch<BlockResult<typename Op::Acc>>(producers), producers,
                    prefetches ? kReduceTile<Op> * gr_dtype_size(x.dtype) : 0,
                    x.allows_packs(kReduceWidth<Op>)});
}

} // namespace

void compile_reduce(Builder &builder, Job &job)
{
    if (is_tallied(job))
        return tally_lines(builder, job);
    Output output = begin_output(builder, job);
    Values x = job.values(GR_X);
    uint64_t count = gr_array_elements(&job.x);
    if (gr_array_elements(&job.out) != 1)
        fold_lines(builder, matrix_of(x, job.x.rows, job.x.cols), job.per == GPUREDUCE_PER_ROW,
                   output);
    else
        with_operator(output, x.dtype, [&](auto op) {
            if constexpr (kIsVectorised<decltype(op)>)
                reduce_whole<decltype(op)>(builder, x, count, output);
            else
                fold_lines(builder, matrix_of(x, 1, count), true, output);
        });
    finish_output(builder, job, output);
}

} // namespace gr
