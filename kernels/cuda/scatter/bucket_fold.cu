// Folds buckets whose accumulators fit in shared memory. A block sorts each tile of a bucket by
// group, and a thread then folds one group's entries into an accumulator that only it updates. That
// takes no atomics on values, so it serves every operator and keeps the error bound of blocked
// sums.
#include "kernels/cuda/scatter/bucket_fold.cuh"

#include "kernels/cuda/segment/carries.cuh"
#include "kernels/cuda/segment/range_fold.cuh"

namespace gr::buckets {
namespace {

// The shared memory for a bucket's accumulators, and for a tile with its order and its nodes.
constexpr unsigned kCellBudget = 10 << 10, kTileBudget = 32 << 10;
constexpr uint64_t kMaxTilesPerPiece = 128; // This bounds a block's time and its rounding error.

struct FoldArgs {
    MergePath path;
    Keys keys;
    Matrix rows;
    const uint32_t *positions;
    PathOutput output;
    // If a bucket has too few groups to keep the block busy, each is divided into 2^log_ranges
    // ranges, which have accumulators of their own.
    unsigned ranges, log_ranges;
    uint32_t pieces;
    unsigned height, unit;
    unsigned nodes_offset, order_offset, tile_offset; // The accumulators follow the TileSort.
};

// Starts to copy the rows at some places into a tile, and returns where they will lie.
__device__ __forceinline__ char *request_rows(const FoldArgs &args, uint32_t first, unsigned height,
                                              char *tile)
{
    auto row_bytes = unsigned(args.rows.row_bytes());
    if (!args.positions)
        return request_tile(args.rows, {first, 0, height, unsigned(args.rows.cols)}, tile,
                            row_bytes)
            .data;
    constexpr int kBatch = 8;
    unsigned row_units = row_bytes / args.unit;
    TileThread thread(row_units, row_units);
#pragma unroll 1
    for (unsigned row = thread.lane; thread.is_active && row < height;
         row += kBatch * thread.lanes) {
        uint32_t positions[kBatch];
#pragma unroll
        for (int u = 0; u < kBatch; u++)
            positions[u] = args.positions[first + min(row + u * thread.lanes, height - 1)];
        with_unit_of(args.unit, [&](auto unit) {
            using Unit = decltype(unit);
#pragma unroll
            for (int u = 0; u < kBatch; u++) {
                if (row + u * thread.lanes >= height)
                    return;
                const Unit *from = static_cast<const Unit *>(args.rows.values.data) +
                                   thread.column +
                                   uint64_t{min(positions[u], args.path.entries - 1)} * row_units;
                Unit *to = reinterpret_cast<Unit *>(tile) + thread.column +
                           (row + u * thread.lanes) * row_units;
                if constexpr (sizeof unit == sizeof(HalfWord))
                    *to = *from;
                else
                    __pipeline_memcpy_async(to, from, sizeof unit);
            }
        });
    }
    return tile;
}

// Brings the keys and rows at some places into the L2 cache.
__device__ inline void prefetch_entries(const LaunchContext &context, const FoldArgs &args,
                                        uint32_t first, unsigned height)
{
    const char *keys = static_cast<const char *>(args.keys.data) + uint64_t{first} * args.keys.size;
    prefetch_chunks(context, keys, keys + height * args.keys.size);
    if (!args.positions)
        prefetch_chunks(context, args.rows.at(first, 0), args.rows.at(first + height, 0));
}

// Folds one tile of a bucket into the accumulators, which have a row for each range. The next tile
// is prefetched meanwhile.
template <class Op>
__device__ __forceinline__ void fold_tile(const LaunchContext &context, const FoldArgs &args,
                                          const TileThread &thread, char *shared, uint32_t first,
                                          unsigned height, unsigned next_height)
{
    auto &sort = *reinterpret_cast<TileSort *>(shared);
    auto *cells = reinterpret_cast<Counted<Op> *>(&sort + 1) + thread.column;
    auto *order = reinterpret_cast<uint16_t *>(shared + args.order_offset);
    auto cols = unsigned(args.rows.cols);
    auto row_bytes = unsigned(args.rows.row_bytes());
    char *rows = request_rows(args, first, height, shared + args.tile_offset);
    KeyFragment items(context, args.keys, first, height);
#pragma unroll
    for (uint32_t &key : items.key)
        if (key != kNoGroup)
            key = key << args.log_ranges | (threadIdx.x & ((1U << args.log_ranges) - 1));
    sort.sort(
        args.keys, items, [] {},
        [&](int u, unsigned position) { order[position] = uint16_t(items.at(u) * row_bytes); });
    await_tile();
    prefetch_entries(context, args, first + height, next_height);

    RangeFolder folder(
        Op{}, thread, cols, sort.bounds, args.ranges, tuning::kBucketsMaxShortRange,
        reinterpret_cast<typename Op::Acc *>(shared + args.nodes_offset),
        [&](unsigned position, int count) {
            PickedRun run{rows + thread.column * args.rows.size, order + position, count};
            return fold_run<Op>(args.output.output.params, args.rows.values.dtype, run, 0, 0);
        });
#pragma unroll 1
    for (unsigned range = thread.lane; thread.is_active && range < args.ranges;
         range += thread.lanes)
        if (int count = folder.length(range))
            cells[range * cols].add({folder.fold(range), uint32_t(count)});
}

// The total of one column of one group, over the accumulators of its ranges.
template <class Op>
__device__ __forceinline__ Counted<Op> join_ranges(const FoldArgs &args, const Counted<Op> *cells,
                                                   unsigned result)
{
    auto cols = unsigned(args.rows.cols);
    cells += (result / cols * cols << args.log_ranges) + result % cols;
    Counted<Op> total = *cells;
#pragma unroll 1
    for (unsigned range = 1; range < 1U << args.log_ranges; range++)
        total.add(cells[range * cols]);
    return total;
}

// Folds some places of a bucket, and puts the totals in `carries`, or in the output if that is
// null.
template <class Op>
__device__ __forceinline__ void fold_span(const LaunchContext &context, const FoldArgs &args,
                                          char *shared, uint32_t bucket, Span<uint32_t> span,
                                          Counted<Op> *carries)
{
    auto *cells = reinterpret_cast<Counted<Op> *>(shared + sizeof(TileSort));
    const PathOutput &output = args.output;
    TileThread thread(unsigned(args.rows.cols), unsigned(args.rows.cols));
    for (unsigned cell = threadIdx.x; cell < output.width << args.log_ranges; cell += kThreads)
        cells[cell] = Counted<Op>::none();
    __syncthreads();
#pragma unroll 1
    while (span.length()) {
        uint32_t next = span.begin + min(span.length(), args.height);
        fold_tile<Op>(context, args, thread, shared, span.begin, next - span.begin,
                      min(span.end - next, args.height));
        __syncthreads();
        span.begin = next;
    }
#pragma unroll 1
    for (unsigned cell = threadIdx.x; cell < output.width; cell += kThreads) {
        Counted<Op> total = join_ranges(args, cells, cell);
        if (carries)
            carries[cell] = total;
        else
            output.put(args.path, bucket, cell, total);
    }
    if (args.log_ranges) // Other threads may still be joining the cells that this one clears next.
        __syncthreads();
}

// The first blocks take the pieces of the path. Any others take a bucket each, unless it is long.
template <class Op>
__global__ void __launch_bounds__(kThreads, 4)
    fold_kernel(LaunchContext context, const __grid_constant__ FoldArgs args)
{
    extern __shared__ uint4 shared[];
    const MergePath &path = args.path;
    const PathOutput &output = args.output;
    reinterpret_cast<TileSort *>(shared)->open();
    if (!begin_kernel(context, args))
        return;

    uint32_t block = block_number(context);
    bool has_piece = block < args.pieces;
    uint32_t own = block - args.pieces;
    Cut from = has_piece ? path.start_of_piece(block) : Cut{own, path.offset(own)};
    Cut to = has_piece ? path.start_of_piece(block + 1) : Cut{own + 1, path.offset(own + 1)};
    path.each_group(from, to, [&](uint32_t bucket, Span<uint32_t> span, bool ends) {
        if (has_piece ? !output.is_carried(path, bucket) : !ends || output.is_carried(path, bucket))
            return;
        bool is_head = has_piece && bucket == from.group;
        fold_span<Op>(context, args, reinterpret_cast<char *>(shared), bucket, span,
                      !ends     ? output.tail<Op>(block)
                      : is_head ? output.head<Op>(block)
                                : nullptr);
    });
}

// Sets the height of a tile and the layout of shared memory, and returns the size of that.
template <class Op>
unsigned lay_out(FoldArgs &args)
{
    auto row_bytes = unsigned(args.rows.row_bytes());
    auto node_bytes = unsigned(args.rows.cols * sizeof(typename Op::Acc));
    auto entry_bytes =
        unsigned(row_bytes + sizeof(uint16_t) + divide_up(node_bytes, kLeafRows - 1));
    args.height = min(kMaxHeight, kTileBudget / entry_bytes / kWarp * kWarp);
    args.nodes_offset =
        unsigned(sizeof(TileSort) + args.ranges * args.rows.cols * sizeof(Counted<Op>));
    args.order_offset = args.nodes_offset + range_nodes(args.height) * node_bytes;
    args.tile_offset =
        unsigned(round_up(args.order_offset + args.height * sizeof(uint16_t), kChunk));
    return args.tile_offset + tile_bytes(args.height, row_bytes);
}

// The steps in a piece. There are enough pieces for a few waves, if their carries allow.
uint32_t piece_steps(const Entries &entries, uint64_t steps, unsigned height, uint64_t carry_bytes)
{
    uint64_t pieces = min((entries.spare_bytes * entries.buckets.entries + (8 << 20)) / carry_bytes,
                          tuning::kBucketsFoldBlocks);
    return uint32_t(min(divide_up(steps, pieces * height), kMaxTilesPerPiece) * height);
}

} // namespace

unsigned max_bucket_groups(const Output &output, gpureduce_dtype dtype, uint64_t cols)
{
    return min(kMaxDigits, unsigned(kCellBudget / (cols * counted_bytes(output, dtype))));
}

void fold_buckets(Builder &builder, const Entries &entries, uint64_t groups, unsigned bucket_groups,
                  const Output &output)
{
    const Groups &buckets = entries.buckets;
    gpureduce_dtype dtype = entries.rows.values.dtype;
    FoldArgs args{{}, entries.keys, entries.rows, entries.positions};
    auto width = uint32_t(bucket_groups * args.rows.cols);
    while (width << (args.log_ranges + 1) <= kThreads && 1U << args.log_ranges < kWarp)
        args.log_ranges++;
    args.ranges = bucket_groups << args.log_ranges;
    args.keys.shift = 0;
    args.keys.mask = (1U << log2_up(args.ranges)) - 1;
    args.unit = unit_of(args.rows);
    with_operator(output, dtype, [&](auto op) {
        using Op = decltype(op);
        if constexpr (!std::is_same_v<Op, ArgExtreme<typename Op::Value>>) {
            unsigned shared_bytes = lay_out<Op>(args);
            // Writing a bucket's results takes about as long as folding this many entries.
            uint32_t end_steps = buckets.offsets ? bucket_groups : 1;
            uint32_t steps = piece_steps(entries, buckets.entries + buckets.count * end_steps,
                                         args.height, 2 * width * sizeof(Counted<Op>));
            args.path = cut_merge_path(builder, buckets, steps, end_steps);
            args.output = begin_path_output(builder, args.path, output, dtype, width,
                                            groups * args.rows.cols);
            uint64_t row_cost =
                args.positions ? 2 * args.rows.values.lookup_cost(buckets.entries, args.rows.cols)
                               : args.rows.cost();
            // Where rows are fetched by position, neighbouring buckets draw on the same rows in the
            // same order. Blocks that take one each then share what they read.
            if (entries.positions)
                args.output.min_carried = min(2 * steps, uint32_t(kMaxTilesPerPiece * args.height));
            args.pieces = args.path.pieces();
            builder.launch(fold_kernel<Op>,
                           {args.pieces + (args.output.min_carried ? buckets.count : 0), kThreads,
                            row_cost + 8 * buckets.entries + output.cost(args.output.results),
                            shared_bytes},
                           args);
            builder.split_for_slicing(args.pieces);
        }
    });
    join_carries(builder, args.path, args.output, dtype);
}

} // namespace gr::buckets
