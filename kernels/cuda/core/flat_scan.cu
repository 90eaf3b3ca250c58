// A single-pass scan of a flat array, by decoupled look-back in a fixed order.
//
// Tiles publish their carries in a tree with 32 children to a node. A tile's prefix combines, at
// each level of the tree, the siblings that come before its ancestor, and one warp looks back at
// each level. Unlike in a chained scan, no tile waits for another tile's prefix. The order of
// operations is the same on every run, and rounding errors grow as in a pairwise sum.
#include "kernels/cuda/core/flat_scan.cuh"

namespace gr {
namespace {

// A node of the tree, which starts as zero and is written once. Each 64-bit word holds 32 bits of
// the carry together with a ready flag, so a reader needs no fence.
template <class Op>
struct Node {
    static constexpr int kWords = sizeof(typename Op::Acc) / 4;
    static constexpr uint64_t kReady = uint64_t{1} << 63;
    volatile uint64_t words[kWords];

    __device__ void publish(Carry<Op> carry)
    {
        uint32_t bits[kWords];
        memcpy(bits, &carry.acc, sizeof bits);
#pragma unroll
        for (int i = 0; i < kWords; i++)
            words[i] = kReady | uint64_t{carry.restarts} << 32 | bits[i];
    }

    __device__ Carry<Op> await() const
    {
        Carry<Op> carry;
        uint32_t bits[kWords];
#pragma unroll
        for (int i = 0; i < kWords; i++) {
            uint64_t word = words[i];
            while (!(word & kReady))
                word = words[i];
            bits[i] = uint32_t(word);
            carry.restarts = word >> 32 & 1;
        }
        memcpy(&carry.acc, bits, sizeof bits);
        return carry;
    }
};

struct TreeArgs {
    ScanArgs scan;
    void *nodes;
    uint32_t level_starts[kScanWarps];
    unsigned levels;
    uint32_t ahead;      // How many tiles ahead to prefetch, or 0 not to prefetch.
    uint32_t tile_bytes; // The size of one tile of x.
};

// Returns, in every lane, the carry of the siblings that come before this tile's ancestor at
// `level`. If this is the last tile under the ancestor's parent, it also publishes the parent.
template <class Op>
__device__ inline Carry<Op> look_back(const TreeArgs &args, uint32_t tile, unsigned level)
{
    auto *nodes = static_cast<Node<Op> *>(args.nodes);
    uint32_t ancestor = tile >> 5 * level;
    unsigned siblings = ancestor % kWarp;
    bool completes = level + 1 < args.levels && (tile + 1) % (kWarp << 5 * level) == 0;
    Carry<Op> carry = Carry<Op>::none();
    if (lane_number() < siblings || completes)
        carry = nodes[args.level_starts[level] + ancestor - siblings + lane_number()].await();
    carry = warp_inclusive_scan(carry, Carry<Op>::then);
    if (completes && lane_number() == kWarp - 1)
        nodes[args.level_starts[level + 1] + ancestor / kWarp].publish(carry);
    return siblings ? shuffle_from(carry, siblings - 1) : Carry<Op>::none();
}

template <class Op, int kPacks, bool kRestarts, int kBlocks>
__global__ void __launch_bounds__(kScanThreads, kBlocks)
    scan_kernel(LaunchContext context, const __grid_constant__ TreeArgs args)
{
    using C = Carry<Op>;
    __shared__ C warps[kScanWarps], levels[kScanWarps];
    if (!begin_kernel(context, args))
        return;
    uint32_t number = block_number(context);
    ScanTile<Op, kPacks, kRestarts> tile(args.scan, number);
    // A tile cannot finish until all earlier tiles have been read. Reads from memory have a long
    // tail of latency, so prefetching tiles into the L2 cache makes that wait short and even.
    uint64_t later = uint64_t{number} + args.ahead;
    if (args.ahead && (later + 1) * tile.kSize <= args.scan.readable)
        prefetch(context, static_cast<const char *>(args.scan.x.data) + later * args.tile_bytes,
                 args.tile_bytes);
    C whole;
    C carry = tile.scan_block(warps, whole);
    if (args.levels) {
        unsigned warp = threadIdx.x / kWarp;
        if (threadIdx.x == 0)
            static_cast<Node<Op> *>(args.nodes)[number].publish(whole);
        if (warp < args.levels) {
            C siblings = look_back<Op>(args, number, warp);
            if (lane_number() == 0)
                levels[warp] = siblings;
        }
        __syncthreads();
        for (unsigned level = 0; level < args.levels; level++)
            carry = C::then(levels[level], carry);
    }
    tile.finish(carry.acc);
}

template <class Op, int kPacks, bool kRestarts, int kBlocks>
void launch_scan(Builder &builder, const ScanArgs &scan)
{
    uint64_t tiles = divide_up(scan.count, ScanTile<Op, kPacks, kRestarts>::kSize);
    TreeArgs args{scan};
    args.tile_bytes = ScanTile<Op, kPacks, kRestarts>::kSize * gr_dtype_size(scan.x.dtype);
    if (scan.x.allows_packs(16) && !scan.x.on_host && !scan.reverse)
        args.ahead = uint32_t(tuning::kScanPrefetchBytes / args.tile_bytes);
    uint64_t nodes = 0;
    for (uint64_t width = tiles; width > 1; width = divide_up(width, kWarp)) {
        args.level_starts[args.levels++] = uint32_t(nodes);
        nodes += divide_up(width, kWarp) * kWarp;
    }
    if (nodes) {
        args.nodes = builder.scratch<Node<Op>>(nodes);
        builder.clear(args.nodes, nodes * sizeof(Node<Op>));
    }
    builder.launch(scan_kernel<Op, kPacks, kRestarts, kBlocks>,
                   {tiles, kScanThreads, scan.x.cost(scan.count) + scan.out.cost(scan.count)},
                   args);
}

} // namespace

// Only a plain forward sum gets the kernel without restarts.
void scan_flat(Builder &builder, const ScanArgs &args, bool restarts)
{
    with_running_operator(args.params.op, args.x.dtype, [&](auto op) {
        using Op = decltype(op);
        using A = typename Op::Value;
        if constexpr (std::is_same_v<Op, Sum<A>>) {
            bool plain = !restarts && !args.reverse;
            if (plain && args.count > tuning::kScanLargeTileElements)
                return launch_scan<Op, 48 / sizeof(A), false, 3>(builder, args);
            if (plain)
                return launch_scan<Op, 4, false, 4>(builder, args);
        }
        launch_scan<Op, 4, true, 3>(builder, args);
    });
}

void running_total(Builder &builder, const Values &out, const Values &in, uint64_t count)
{
    ScanArgs args{in, out, {GPUREDUCE_SUM}, count + 1, count};
    args.exclusive = true;
    args.packed = in.allows_packs(kScanWidth) && out.allows_packs(kScanWidth);
    scan_flat(builder, args, false);
}

} // namespace gr
