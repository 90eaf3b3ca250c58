// Scans down the columns of a matrix in one pass, through tiles in shared memory.
//
// Each thread has a share of consecutive rows in one column of its tile. It totals them, learns the
// carry of everything before them, and then writes its results: straight to `out` if rows are wide,
// and otherwise through the tile. Each column has a look-back tree of its own.
#include "kernels/cuda/ops/scan_tiles.cuh"

#include "kernels/cuda/core/look_back.cuh"
#include "kernels/cuda/core/stored_extreme.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;

// A node of the tree has this many children, which one thread can load at once.
constexpr unsigned kChildren = 8;

// A tile is `band` columns by `height` rows. A block scans `slots` columns at a time, with `lanes`
// threads for each. Only with one lane and one tile to a band may it have more columns than slots.
struct Layout {
    unsigned band, height, slots, lanes;
    unsigned share;        // The number of rows for each lane.
    uint32_t bands, tiles; // The number of tiles across the matrix, and down it.
    unsigned pitch;
    // The offsets in shared memory of the tile, and of its results if they need one of their own.
    unsigned tile_offset, results_offset;
    uint32_t ahead; // How many tiles ahead to prefetch, or 0 not to prefetch.
    bool is_direct; // Threads write their results straight to `out`.
    bool streams;   // Otherwise the tile is stored, and this is as for store_tile().
};

struct TileArgs {
    ColumnScan scan;
    Layout layout;
    void *nodes; // A row of nodes for each tile, then for each parent, and so on; or null.
};

// The box of a tile. Tiles are numbered in the direction of the scan.
__device__ inline Box box_of(const TileArgs &args, uint64_t tile, uint32_t band)
{
    const Matrix &x = args.scan.x;
    uint64_t row = tile * args.layout.height;
    uint64_t column = uint64_t{band} * args.layout.band;
    auto height = unsigned(min<uint64_t>(args.layout.height, x.rows - row));
    return {args.scan.reverse ? x.rows - row - height : row, column, height,
            unsigned(min<uint64_t>(args.layout.band, x.cols - column))};
}

// The box of the block's own tile. The look-back leaves no registers for it, so it is found again
// where it is needed. The empty statement keeps the compiler from seeing that it is the same.
__device__ inline Box own_box(const LaunchContext &context, const TileArgs &args)
{
    uint32_t block = block_number(context);
    asm volatile("" : "+r"(block));
    return box_of(args, block / args.layout.bands, block % args.layout.bands);
}

// A tile cannot finish until all earlier tiles have been read. Reads from memory have a long tail
// of latency, so prefetching a later tile makes that wait short and even.
__device__ inline void prefetch_tile(const LaunchContext &context, const TileArgs &args,
                                     uint32_t block)
{
    constexpr unsigned kStep = 2 * kSector;
    const Matrix &x = args.scan.x;
    Box box = box_of(args, block / args.layout.bands, block % args.layout.bands);
    if (args.layout.bands == 1)
        return prefetch_chunks(context, x.at(box.row, 0), x.at(box.row + box.height, 0));
    unsigned steps = (box.width * x.size + kStep - 1) / kStep;
    for (unsigned i = threadIdx.x; i < steps * box.height; i += kThreads)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(x.at(box.row + i / steps, box.column) +
                                                      i % steps * kStep));
}

// Returns a bit for each of the `count` rows from `row` on, which is set if a run begins there.
__device__ inline uint64_t heads_from(const Heads &heads, uint64_t row, int count)
{
    if (count <= 0)
        return 0;
    uint64_t bits = 0;
    uint64_t phase = row < heads.period ? row : row % heads.period;
#pragma unroll 1
    for (uint64_t at = 0; at < uint64_t(count); at += heads.period - phase, phase = 0) {
        uint64_t run = phase == 0;
        if (heads.bits)
            run |= heads.bits[phase / 64] >> phase % 64 | heads.bits[phase / 64 + 1]
                                                              << 1 << (63 - phase % 64);
        bits |= run << at;
    }
    return bits & ~(UINT64_MAX << count);
}

// Replaces each NaN in a thread's share with the value that changes no result.
template <class Op, class T>
__device__ __forceinline__ void erase_nan(const OpParams &params, const TypedRun<T> &share)
{
    T neutral = convert<T>(Op::value_of(params, Op::identity()));
#pragma unroll 4
    for (int i = 0; i < share.count; i++)
        if (auto value = convert<typename Op::Value>(share[i]); value != value)
            share[i] = neutral;
}

// The carry of a thread's share, to which only the elements of its last run contribute.
template <class Op, class T>
__device__ __forceinline__ Carry<Op> total_share(const OpParams &params, const TypedRun<T> &share,
                                                 uint64_t heads)
{
    Carry<Op> carry{{}, heads != 0};
    with_loop_operator<Op, T>(params, [&](auto op) {
        using Loop = decltype(op);
        typename Loop::Acc acc = Loop::identity();
        // The ends of the shares lie in different banks, so going backwards keeps the lanes apart.
        // Going forwards, they would start at their heads, which a round period puts in one bank.
        int last_head = heads ? 63 - __clzll(int64_t(heads)) : 0;
#pragma unroll 4
        for (int i = share.count - 1; i >= last_head; i--)
            acc = Loop::combine(convert<typename Loop::Value>(share[i]), acc);
        carry.acc = recast<Op, Loop>(params, acc);
    });
    return carry;
}

// Passes the results of a thread's share to `put`, in order. `running` is the total of what comes
// before the share.
template <class Op, class T, class Put, class A = typename Op::Value>
__device__ __forceinline__ void scan_share(Op, const TypedRun<T> &share, uint64_t heads,
                                           bool is_exclusive, A running, Put put)
{
    // The compiler cannot move a load ahead of a store, so all of a batch is loaded first.
    auto scan_batch = [&](int first, auto batch) {
#pragma unroll
        for (unsigned u = 0; u < sizeof batch / sizeof(T); u++)
            batch.at[u] = share[first + int(u)];
#pragma unroll
        for (unsigned u = 0; u < sizeof batch / sizeof(T); u++) {
            A earlier = heads >> u & 1 ? Op::identity() : running;
            running = Op::combine(earlier, convert<A>(batch.at[u]));
            put(is_exclusive ? earlier : running);
        }
        heads >>= sizeof batch / sizeof(T);
    };
    constexpr int kBatch = 4;
    int i = 0;
#pragma unroll 1
    for (; i + kBatch <= share.count; i += kBatch)
        scan_batch(i, Pack<T, kBatch>{});
#pragma unroll 1
    for (; i < share.count; i++)
        scan_batch(i, Pack<T, 1>{});
}

// Writes the results of a thread's share, `step` bytes apart, to shared or global memory.
template <class Op, class T, class Step>
__device__ __forceinline__ void write_share(const ColumnScan &scan, const TypedRun<T> &share,
                                            uint64_t heads, typename Op::Acc before, char *result,
                                            Step step)
{
    using Result = ResultOf<Op, T>;
    auto put = [&](auto value) {
        *reinterpret_cast<Result *>(result) = convert<Result>(value);
        result += step;
    };
    with_loop_operator<Op, T>(scan.params, [&](auto op) {
        auto running = recast<decltype(op), Op>(scan.params, before);
        // The usual case takes a quarter fewer instructions, which are what limits a narrow type.
        if (sizeof(T) <= sizeof(float) && !scan.exclusive &&
            !__any_sync(__activemask(), heads != 0))
            scan_share(op, share, 0, false, running, put);
        else
            scan_share(op, share, heads, scan.exclusive, running, put);
    });
}

// Publishes a tile's carry in one column, and returns the carry of the tiles before it. `nodes`
// points at that column, and rows of nodes are `cols` apart.
template <class Op>
__device__ __forceinline__ Carry<Op> look_back(Node<Op> *nodes, uint64_t cols, uint32_t tiles,
                                               uint32_t tile, Carry<Op> own)
{
    using C = Carry<Op>;
    C prefix = C::none();
    bool is_last_child = true;
#pragma unroll 1
    for (; tiles > 1;
         nodes += tiles * cols, tiles = divide_up(tiles, kChildren), tile /= kChildren) {
        if (is_last_child)
            nodes[tile * cols].publish(C::then(prefix, own));
        unsigned siblings = tile % kChildren;
        is_last_child &= siblings == kChildren - 1;
        if (prefix.restarts)
            continue;
        const Node<Op> *eldest = nodes + (tile - siblings) * cols;
        Node<Op> seen[kChildren - 1];
#pragma unroll
        for (unsigned i = 0; i < kChildren - 1; i++)
            if (i < siblings)
                seen[i] = eldest[i * cols].peek();
        C earlier = C::none();
#pragma unroll
        for (unsigned i = 0; i < kChildren - 1; i++)
            if (i < siblings)
                earlier = C::then(earlier, eldest[i * cols].await(seen[i]));
        prefix = C::then(earlier, prefix);
    }
    return prefix;
}

// Returns the carry of everything before a thread's share, given the carry of that share. The whole
// block calls this. `shared` has one element for each thread.
template <class Op>
__device__ __forceinline__ Carry<Op> carry_before(const TileArgs &args, uint32_t tile,
                                                  const Box &box, Carry<Op> own, Carry<Op> *shared)
{
    using C = Carry<Op>;
    unsigned slots = args.layout.slots;
    unsigned last_lane = (args.layout.lanes - 1) * slots;
    shared[threadIdx.x] = own;
#pragma unroll 1
    for (unsigned step = slots; step <= last_lane; step *= 2) {
        __syncthreads();
        if (threadIdx.x >= step)
            own = C::then(shared[threadIdx.x - step], own);
        __syncthreads();
        shared[threadIdx.x] = own;
    }
    // The last lane holds the tile's carry, and replaces it with that of the earlier tiles.
    if (threadIdx.x - last_lane < box.width)
        shared[threadIdx.x] = args.nodes ? look_back(static_cast<Node<Op> *>(args.nodes) +
                                                         box.column + threadIdx.x - last_lane,
                                                     args.scan.x.cols, args.layout.tiles, tile, own)
                                         : C::none();
    __syncthreads();
    C prefix = shared[last_lane + threadIdx.x % slots];
    return threadIdx.x < slots ? prefix : C::then(prefix, shared[threadIdx.x - slots]);
}

template <class Op, bool kDirect>
__global__ void __launch_bounds__(kThreads,
                                  blocks_per_sm(kThreads, sizeof(typename Op::Acc) == 4 ? 5 : 4))
    scan_kernel(LaunchContext context, const __grid_constant__ TileArgs args)
{
    using Dtypes = DtypesSummedIn<typename Op::Value>;
    extern __shared__ uint4 shared[];
    char *memory = reinterpret_cast<char *>(shared);
    const ColumnScan &scan = args.scan;
    const Layout &layout = args.layout;
    uint32_t number = block_number(context) / layout.bands;
    Box box = own_box(context, args);
    if (!begin_kernel(context, args))
        return;
    Tile tile = request_tile(scan.x, box, memory + layout.tile_offset, layout.pitch);
    if (uint32_t later = block_number(context) + layout.ahead;
        layout.ahead && later < layout.bands * layout.tiles)
        prefetch_tile(context, args, later);
    Tile results = tile;
    if (layout.results_offset)
        results = {memory + layout.results_offset, layout.band * scan.out.size};

    // Find the thread's share while the tile is on its way.
    unsigned slot = threadIdx.x % layout.slots;
    int first = int(threadIdx.x / layout.slots * layout.share);
    int count = slot < box.width ? min(int(layout.share), int(box.height) - first) : 0;
    uint64_t heads = heads_from(scan.heads, uint64_t{number} * layout.height + first, count);
    int row = scan.reverse ? int(box.height) - 1 - first : first;
    int direction = scan.reverse ? -1 : 1;
    auto with_share = [&](unsigned column, auto use) {
        StridedRun share{tile.data + int(row * tile.pitch + column * scan.x.size),
                         direction * int(tile.pitch), count};
        with_typed<Dtypes>(scan.x.values.dtype, share, use);
    };
    await_tile();
    if constexpr (!std::is_integral_v<typename Op::Value>)
        if (scan.params.skips_nan)
#pragma unroll 1
            for (unsigned column = slot; column < box.width; column += blockDim.x)
                with_share(column, [&](auto share) { erase_nan<Op>(scan.params, share); });

    Carry<Op> carry = Carry<Op>::none();
    if (layout.lanes > 1 || args.nodes) {
        with_share(slot, [&](auto share) { carry = total_share<Op>(scan.params, share, heads); });
        carry = carry_before(args, number, box, carry, reinterpret_cast<Carry<Op> *>(shared));
    }
    box = own_box(context, args);
#pragma unroll 1
    for (unsigned column = slot; column < box.width; column += blockDim.x)
        with_share(column, [&](auto share) {
            if constexpr (kDirect)
                write_share<Op>(scan, share, heads, carry.acc,
                                scan.out.at(box.row + row, box.column + column),
                                direction * int64_t(scan.out.row_bytes()));
            else
                write_share<Op>(scan, share, heads, carry.acc,
                                results.data + int(row * results.pitch + column * scan.out.size),
                                direction * int(results.pitch));
        });
    if (kDirect)
        return;
    __syncthreads();
    store_tile(scan.out, box, results, layout.streams);
}

// Whether neighbouring threads can store their results to `out` side by side. That saves a pass
// through the tile.
bool writes_directly(const ColumnScan &scan)
{
    uint64_t row_bytes = scan.out.row_bytes();
    return !scan.out.values.on_host && row_bytes >= tuning::kScanDirectMinRowBytes &&
           (row_bytes < tuning::kScanDirectMaxRowBytes || scan.out.size > scan.x.size);
}

// Shares are an odd number of words long, or of elements if those are larger, so that the lanes of
// a narrow tile fall into different banks.
unsigned longest_share(const ColumnScan &scan)
{
    if (scan.out.size > scan.x.size && !writes_directly(scan))
        return 13; // The results need a tile of their own.
    // The heads of a share must fit in 64 bits. Otherwise five tiles fill an SM's shared memory.
    return scan.x.size == 2 ? 62 : scan.x.size == 4 ? 39 : 19;
}

// The columns in a band of a tall matrix. Bands of unaligned rows share memory sectors with their
// neighbours, so they are wider, and more so if rows are long and the tiles down a band few (H100).
unsigned usual_band(const Matrix &x)
{
    constexpr uint64_t kLongRowBytes = 16 << 10;
    uint64_t bytes = x.row_bytes() % kSector == 0    ? tuning::kScanBandBytes / 2
                     : x.row_bytes() < kLongRowBytes ? tuning::kScanBandBytes
                                                     : tuning::kScanBandBytes * 2;
    return min(max(unsigned(bytes / x.size), kWarp), kThreads);
}

Layout choose_layout(const ColumnScan &scan, unsigned carry_bytes)
{
    const Matrix &x = scan.x;
    Layout layout{};
    layout.share = unsigned(min<uint64_t>(longest_share(scan), x.rows));

    // A band is narrow, so that its tiles are tall and their nodes few. If there are too few rows
    // to fill a tile, it is wider.
    bool takes_whole_rows = x.row_bytes() <= 2 * tuning::kScanBandBytes && x.cols <= kThreads / 2;
    unsigned widest = takes_whole_rows ? unsigned(x.cols) : usual_band(x);
    auto filling = unsigned(x.rows > layout.share ? kThreads / divide_up(x.rows, layout.share)
                                                  : kThreads * (longest_share(scan) / x.rows));
    layout.band = band_width(x, max(widest, filling / 16 * 16));
    layout.slots = min(layout.band, kThreads);
    layout.lanes =
        unsigned(min<uint64_t>(kThreads / layout.slots, divide_up(x.rows, layout.share)));
    layout.height = layout.lanes * layout.share;

    // Tiles of whole periods need no look-back, which is worth leaving a part of each tile empty.
    if (scan.heads.period <= layout.height &&
        layout.height % scan.heads.period <= layout.height / 3)
        layout.height -= unsigned(layout.height % scan.heads.period);
    layout.bands = uint32_t(min<uint64_t>(divide_up(x.cols, layout.band), INT32_MAX));
    layout.tiles = uint32_t(min<uint64_t>(divide_up(x.rows, layout.height), INT32_MAX));
    layout.pitch = least_pitch(x, layout.band);
    layout.tile_offset = kThreads * carry_bytes;
    layout.is_direct = writes_directly(scan);
    if (scan.out.size > x.size && !layout.is_direct)
        layout.results_offset = layout.tile_offset + tile_bytes(layout.height, layout.pitch);
    if (!x.values.on_host && layout.height % scan.heads.period)
        layout.ahead = uint32_t(tuning::kScanPrefetchBytes / (layout.height * layout.pitch));
    layout.streams = scan.out.rows * scan.out.row_bytes() > tuning::cached_bytes(kReferenceCard);
    return layout;
}

template <class Op>
void launch_scan(Builder &builder, const ColumnScan &scan)
{
    TileArgs args{scan, choose_layout(scan, sizeof(Carry<Op>))};
    const Layout &layout = args.layout;
    unsigned shared_bytes =
        layout.results_offset
            ? layout.results_offset + tile_bytes(layout.height, layout.band * scan.out.size)
            : layout.tile_offset + tile_bytes(layout.height, layout.pitch);
    if (layout.tiles > 1 && layout.height % scan.heads.period) {
        uint64_t nodes = 0;
        for (uint64_t level = layout.tiles; level > 1; level = divide_up(level, kChildren))
            nodes += level * scan.x.cols;
        args.nodes = builder.zeroed_scratch<Node<Op>>(nodes);
    }
    builder.launch(layout.is_direct ? scan_kernel<Op, true> : scan_kernel<Op, false>,
                   {uint64_t{layout.bands} * layout.tiles, kThreads,
                    scan.x.cost() + scan.out.cost(), shared_bytes},
                   args);
}

} // namespace

void scan_columns(Builder &builder, const ColumnScan &scan)
{
    with_running_operator(scan.params.op, scan.x.values.dtype,
                          [&](auto op) { launch_scan<decltype(op)>(builder, scan); });
}

} // namespace gr
