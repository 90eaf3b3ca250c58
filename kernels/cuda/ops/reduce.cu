// `reduce`: a whole array here, and rows or columns as equal groups of the segment kernel.
#include "kernels/cuda/ops/reduce.cuh"

#include <atomic>
#include <random>

namespace gr {
namespace {

// Blocks hand their results to the last block in one launch. Scratch memory may hold anything, and
// clearing it would take a second launch, so a result is known by a 64-bit tag that is drawn at
// random for each job. The reader wipes it, in case a graph replays the job.
template <class Acc>
struct alignas(16) Handover {
    // Each word carries half of the tag, and two words move at a time.
    static constexpr int kPairs = divide_up(sizeof(Acc), 8);
    uint64_t words[kPairs][2];

    __device__ void store(int pair, uint64_t low, uint64_t high)
    {
        asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(words[pair]), "l"(low),
                     "l"(high)
                     : "memory");
    }

    __device__ void give(const Acc &acc, uint64_t tag)
    {
        uint32_t bits[kPairs][2] = {};
        memcpy(bits, &acc, sizeof acc);
#pragma unroll
        for (int i = 0; i < kPairs; i++)
            store(i, tag << 32 | bits[i][0], tag >> 32 << 32 | bits[i][1]);
    }

    __device__ Acc take(uint64_t tag)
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

// Neither half is zero, and no client can guess it.
uint64_t fresh_tag()
{
    static std::atomic<uint64_t> next = [] {
        std::random_device entropy;
        return uint64_t{entropy()} << 32 | entropy();
    }();
    return next.fetch_add(0x9e3779b97f4a7c15, std::memory_order_relaxed) | 0x8000000080000000;
}

#if __CUDA_ARCH__ >= 800
constexpr int kMostBlocks = 6; // on one SM
#else
constexpr int kMostBlocks = 4;
#endif

struct ReduceArgs {
    Values x;
    Sink sink;
    uint64_t count, stretch, tag;
    void *handovers;
    uint32_t givers;      // the block after them takes; 0 if one block does it all
    uint32_t ahead_bytes; // of a tile, or 0 not to prefetch
    bool packed;
};

// So many blocks run at once on an H100. They take tiles in turn, since memory is 1.5% faster when
// it is read in one place.
constexpr uint32_t kGang = 790;

enum class Way : uint8_t {
    kAny,
    // A tile for each block, of the type that is computed in. Knowing so saves 6% (H100).
    kBrief,
    // Host memory, in a launch that is cut. Each part admits the next three quarters of the way
    // through, and that one reads at once, so the bus does not idle while a part's last blocks end.
    kInRelay
};

template <class Op, Way kWay>
__global__ void __launch_bounds__(kReduceThreads, kIsCommon<Op> ? kMostBlocks : 4)
    reduce_kernel(Frame frame, ReduceArgs args)
{
    using Acc = typename Op::Acc;
    constexpr bool kBrief = kWay == Way::kBrief;
    constexpr uint64_t kTile = kReduceTile<Op>;
    __shared__ Acc shared[kReduceThreads / kWarp];
    auto *handovers = static_cast<Handover<Acc> *>(args.handovers);
    uint32_t block = block_number(frame);
    uint32_t leader = block < args.givers ? block / kGang * kGang : block;
    uint32_t gang = block < args.givers ? least(kGang, args.givers - leader) : 1;
    uint64_t begin = leader * args.stretch + (block - leader) * kTile;
    uint64_t end = least(args.count, (leader + gang) * args.stretch);
    const char *tile = static_cast<const char *>(args.x.data) + begin * (args.ahead_bytes / kTile);
    bool is_ahead = args.ahead_bytes && begin + kTile <= end;
    // The first tile can be on its way from memory while the kernel before ends. Where that is all
    // there is to read, the next kernel's should wait for it.
    if (is_ahead)
        prefetch(frame, tile, args.ahead_bytes);
    Acc acc[1] = {Op::identity()};
    if (kWay == Way::kInRelay) {
        if (frame.first_block == 0)
            await_previous();
        uint64_t handoff = begin + args.stretch / kTile * 3 / 4 * gang * kTile;
        if (gate_is_open(frame))
            acc[0] = fold_tiles<Op>(args.sink.rule, args.x, args.packed, begin, least(handoff, end),
                                    gang * kTile);
        begin = handoff;
    }
    if (!enter(frame, args, !kBrief))
        return;

    if (kBrief && is_ahead) {
        Values x{const_cast<char *>(tile), kDtypeOf<typename Op::Value>};
        acc[0] = fold_tiles<Op>(args.sink.rule, x, true, 0, kTile);
    } else if (begin < end) {
        acc[0] =
            fold_tiles<Op>(args.sink.rule, args.x, args.packed, begin, end, gang * kTile, acc[0]);
    }
    admit_next();
    if (block == args.givers)
        for (uint32_t giver = threadIdx.x; giver < args.givers; giver += kReduceThreads)
            acc[0] = Op::combine(acc[0], handovers[giver].take(args.tag));
    acc[0] = combine_block<Op>(acc[0], shared);
    if (threadIdx.x == 0 && block == args.givers)
        args.sink.put<Op>(0, acc, args.count);
    else if (threadIdx.x == 0)
        handovers[block].give(acc[0], args.tag);
}

template <class Op>
void reduce_whole(Builder &builder, const Values &x, uint64_t count, const Sink &sink)
{
    // Measured on an H100 and an H200: one block is faster up to here, and whole waves of blocks
    // beat a ragged last one.
    constexpr uint64_t kMostTilesAlone = 3;
    constexpr uint64_t kWave = 2 * kGang;
    constexpr uint64_t kMostTilesEach = 256; // bounds a block's work, and its chain of additions

    uint64_t tiles = most<uint64_t>(1, divide_up(count, kReduceTile<Op>));
    uint64_t each = tiles <= kMostTilesAlone
                        ? tiles
                        : divide_up(tiles, kWave * divide_up(tiles, kWave * kMostTilesEach));
    uint32_t givers = each == tiles ? 0 : uint32_t(divide_up(tiles, each));
    bool prefetches = givers && !x.on_host && reinterpret_cast<uintptr_t>(x.data) % 16 == 0;
    auto kernel = reduce_kernel<Op, Way::kAny>;
    if constexpr (kIsCommon<Op>) {
        if (prefetches && each == 1 && x.dtype == kDtypeOf<typename Op::Value>)
            kernel = reduce_kernel<Op, Way::kBrief>;
        else if (x.on_host && builder.will_cut(x.cost(count)))
            kernel = reduce_kernel<Op, Way::kInRelay>;
    }
    builder.launch(kernel, {givers + 1, kReduceThreads, x.cost(count)},
                   {x, sink, count, each * kReduceTile<Op>, fresh_tag(),
                    builder.scratch<Handover<typename Op::Acc>>(givers), givers,
                    prefetches ? kReduceTile<Op> * gr_dtype_size(x.dtype) : 0,
                    x.allows_packs(kReduceWidth<Op>)});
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
