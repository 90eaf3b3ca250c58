// The running sum of a flat array, in one pass. The look-back tree has 32 children to a node, and
// one warp looks back at each of its levels.
#include "kernels/cuda/core/flat_scan.cuh"

#include "kernels/cuda/core/look_back.cuh"

namespace gr {
namespace {

struct TreeArgs {
    ScanArgs scan;
    void *nodes;
    uint32_t level_starts[kScanWarps];
    unsigned levels;
    // The first `prefetchers` tiles each prefetch as many bytes as a tile has, from `ahead` on.
    const char *ahead;
    uint32_t prefetchers, tile_bytes;
};

// Returns, in every lane, the sum of the siblings that come before this tile's ancestor at
// `level`. If this is the last tile under the ancestor's parent, it also publishes the parent.
template <class A>
__device__ inline A look_back(const TreeArgs &args, uint32_t tile, unsigned level)
{
    auto *nodes = static_cast<Node<Sum<A>> *>(args.nodes);
    uint32_t ancestor = tile >> 5 * level;
    unsigned siblings = ancestor % kWarp;
    bool completes = level + 1 < args.levels && (tile + 1) % (kWarp << 5 * level) == 0;
    A sum = 0;
    if (lane_number() < siblings || completes) {
        const auto &node = nodes[args.level_starts[level] + ancestor - siblings + lane_number()];
        sum = node.await(node.peek()).acc;
    }
    sum = warp_inclusive_scan(sum, plus<A>);
    if (completes && lane_number() == kWarp - 1)
        nodes[args.level_starts[level + 1] + ancestor / kWarp].publish({sum, 0});
    return siblings ? shuffle_from(sum, siblings - 1) : 0;
}

template <class A, class Tile, int kBlocks>
__global__ void __launch_bounds__(kScanThreads, kBlocks)
    scan_kernel(LaunchContext context, const __grid_constant__ TreeArgs args)
{
    __shared__ A warps[kScanWarps], levels[kScanWarps];
    if (!begin_kernel(context, args))
        return;
    uint32_t number = block_number(context);
    Tile tile(args.scan, number);
    // A tile cannot finish until all earlier tiles have been read. Reads from memory have a long
    // tail of latency, so prefetching tiles into the L2 cache makes that wait short and even.
    if (number < args.prefetchers)
        prefetch(context, args.ahead + uint64_t{number} * args.tile_bytes, args.tile_bytes);
    A whole;
    A carry = tile.scan_block(warps, whole);
    if (args.levels) {
        unsigned warp = threadIdx.x / kWarp;
        if (threadIdx.x == 0)
            static_cast<Node<Sum<A>> *>(args.nodes)[number].publish({whole, 0});
        if (warp < args.levels) {
            A siblings = look_back<A>(args, number, warp);
            if (lane_number() == 0)
                levels[warp] = siblings;
        }
        __syncthreads();
        for (unsigned level = 0; level < args.levels; level++)
            carry = plus(levels[level], carry);
    }
    tile.finish(carry);
}

template <class A, class Tile, int kBlocks>
void launch_scan(Builder &builder, const ScanArgs &scan)
{
    uint64_t tiles = divide_up(scan.count, Tile::kSize);
    TreeArgs args{scan};
    args.tile_bytes = Tile::kSize * gr_dtype_size(scan.x.dtype);
    uint64_t lead = tuning::kScanPrefetchBytes / args.tile_bytes;
    if (uint64_t whole = scan.readable / Tile::kSize; whole > lead && !scan.x.on_host) {
        uintptr_t aligned = reinterpret_cast<uintptr_t>(scan.x.data) / 16 * 16;
        args.ahead = reinterpret_cast<const char *>(aligned + lead * args.tile_bytes);
        args.prefetchers = uint32_t(whole - lead);
    }
    uint64_t nodes = 0;
    for (uint64_t width = tiles; width > 1; width = divide_up(width, kWarp)) {
        args.level_starts[args.levels++] = uint32_t(nodes);
        nodes += divide_up(width, kWarp) * kWarp;
    }
    if (nodes) {
        args.nodes = builder.scratch<Node<Sum<A>>>(nodes);
        builder.clear(args.nodes, nodes * sizeof(Node<Sum<A>>));
    }
    builder.launch(scan_kernel<A, Tile, kBlocks>,
                   {tiles, kScanThreads, scan.x.cost(scan.count) + scan.out.cost(scan.count)},
                   args);
}

} // namespace

void sum_flat(Builder &builder, const ScanArgs &args)
{
    with_arithmetic(args.x.dtype, [&](auto zero) {
        using A = decltype(zero);
        if (args.count <= tuning::kScanLargeTileElements)
            return launch_scan<A, ScanTile<A, kScanFewItems>, 4>(builder, args);
        if constexpr (std::is_same_v<A, float>)
            if (gr_dtype_size(args.x.dtype) == 2)
                return launch_scan<A, ScanTile<A, 48, 8>, 4>(builder, args);
        // A large tile is as many elements as a thread's registers hold.
        launch_scan<A, ScanTile<A, sizeof(A) == 4 ? 48 : 20>, 3>(builder, args);
    });
}

void running_total(Builder &builder, const Values &out, const Values &in, uint64_t count)
{
    ScanArgs args = flat_scan_args(in, out, count, true);
    args.count++;
    sum_flat(builder, args);
}

} // namespace gr
