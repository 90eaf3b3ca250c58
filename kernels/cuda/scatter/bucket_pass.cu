// Radix partitioning of keys together with their rows. One kernel counts each bucket's digits, and
// a scan turns the counts into the new buckets' offsets. A second kernel sorts each tile in shared
// memory, and appends the run of each digit to its bucket.
#include "kernels/cuda/scatter/bucket_pass.cuh"

#include "kernels/cuda/core/flat_scan.cuh"
#include "kernels/cuda/group/merge_path.cuh"

namespace gr::buckets {
namespace {

// Few blocks count, because all of them add to the same cache lines.
constexpr uint64_t kCountingBlocks = 2048, kMaxTilesCounted = 64;
constexpr unsigned kTileBudget = 40 << 10;

struct PassArgs {
    MergePath path;
    Keys keys;
    Matrix rows; // If these are absent, each entry's own place is written in their stead.
    // For each new bucket, the number of entries, and how many places blocks have taken so far.
    uint32_t *totals, *taken;
    const int64_t *offsets;
    uint16_t *keys_out;
    void *rows_out;
    unsigned bits, unit, row_units;
};

__global__ void __launch_bounds__(kThreads, 4)
    count_kernel(LaunchContext context, const __grid_constant__ PassArgs args)
{
    __shared__ uint32_t counts[kMaxDigits];
    for (unsigned digit = threadIdx.x; digit < kMaxDigits; digit += kThreads)
        counts[digit] = 0;
    if (!begin_kernel(context, args))
        return;
    args.path.each_group(block_number(context), [&](uint32_t bucket, Span<uint32_t> span, bool) {
        __syncthreads();
#pragma unroll 1
        for (; span.begin < span.end; span.begin += kMaxHeight) {
            KeyFragment items(context, args.keys, span.begin, min(span.length(), kMaxHeight));
#pragma unroll
            for (uint32_t key : items.key)
                if (key != kNoGroup)
                    atomicAdd(&counts[args.keys.digit_of(key)], 1);
        }
        __syncthreads();
        for (unsigned digit = threadIdx.x; digit < kMaxDigits; digit += kThreads) {
            if (counts[digit])
                add_in_global(&args.totals[bucket << args.bits | digit], counts[digit]);
            counts[digit] = 0;
        }
    });
}

// A tile in shared memory. Its rows stay in the order in which they came.
struct SortedTile {
    const uint32_t *keys;    // by position
    const uint16_t *sources; // The row of `rows` at each position.
    const uint32_t *shifts;  // For each digit, what to add to a position to get its new place.
    char *rows;
    uint32_t first; // The place of row 0.
    unsigned height;
};

__device__ __forceinline__ void write_out(const PassArgs &args, const SortedTile &tile)
{
    // The limit matters only if a caller of the library changes the index after it was counted.
    auto place_of = [&](unsigned position) {
        return min(tile.shifts[args.keys.digit_of(tile.keys[position])] + position,
                   args.path.entries - 1);
    };
    auto write_with = [&](auto write_row) {
#pragma unroll 4
        for (unsigned position = threadIdx.x; position < tile.height; position += kThreads) {
            uint32_t place = place_of(position);
            args.keys_out[place] = uint16_t(tile.keys[position]);
            write_row(place, position);
        }
    };
    if (!args.rows.values)
        return write_with([&](uint32_t place, unsigned position) {
            static_cast<uint32_t *>(args.rows_out)[place] = tile.first + tile.sources[position];
        });

    with_unit_of(args.unit, [&](auto unit) {
        const auto *from = reinterpret_cast<const decltype(unit) *>(tile.rows);
        auto *to = static_cast<decltype(unit) *>(args.rows_out);
        if (args.row_units == 1)
            return write_with([&](uint32_t place, unsigned position) {
                to[place] = from[tile.sources[position]];
            });
        write_with([](uint32_t, unsigned) {});
        unsigned lanes = kThreads / args.row_units;
        unsigned lane = threadIdx.x / args.row_units;
        unsigned column = threadIdx.x % args.row_units;
#pragma unroll 4
        for (unsigned position = lane; lane < lanes && position < tile.height; position += lanes)
            to[uint64_t{place_of(position)} * args.row_units + column] =
                from[tile.sources[position] * args.row_units + column];
    });
}

__global__ void __launch_bounds__(kThreads, 4)
    split_kernel(LaunchContext context, const __grid_constant__ PassArgs args)
{
    extern __shared__ uint4 shared[];
    auto &sort = *reinterpret_cast<TileSort *>(shared);
    auto *shifts = reinterpret_cast<uint32_t *>(&sort + 1);
    uint32_t *keys = shifts + kMaxDigits;
    auto *sources = reinterpret_cast<uint16_t *>(keys + args.path.tile_steps);
    sort.open();
    if (!begin_kernel(context, args))
        return;
    args.path.each_group(block_number(context), [&](uint32_t bucket, Span<uint32_t> span, bool) {
        if (span.length() == 0)
            return;
        __syncthreads();
        Tile tile{reinterpret_cast<char *>(sources + args.path.tile_steps),
                  unsigned(args.rows.row_bytes())};
        if (args.rows.values)
            tile = request_tile(args.rows, {span.begin, 0, span.length(), unsigned(args.rows.cols)},
                                tile.data, tile.pitch);
        KeyFragment items(context, args.keys, span.begin, span.length());

        // Space for each digit's run is reserved first, so that the answer comes during the sort.
        uint32_t places[TileSort::kEach] = {};
        auto digit = [](int k) { return k * kThreads + threadIdx.x; };
        auto reserve = [&] {
#pragma unroll
            for (int k = 0; k < TileSort::kEach; k++)
                if (unsigned count = sort.bounds[digit(k) + 1] - sort.bounds[digit(k)]) {
                    uint32_t to = bucket << args.bits | digit(k);
                    places[k] = uint32_t(args.offsets[to]) + atomicAdd(&args.taken[to], count);
                }
        };
        sort.sort(args.keys, items, reserve, [&](int u, unsigned position) {
            keys[position] = items.key[u];
            sources[position] = uint16_t(items.at(u));
        });
#pragma unroll
        for (int k = 0; k < TileSort::kEach; k++)
            shifts[digit(k)] = places[k] - sort.bounds[digit(k)];
        await_tile();
        write_out(args, {keys, sources, shifts, tile.data, span.begin, sort.bounds[kMaxDigits]});
    });
}

} // namespace

Entries split_buckets(Builder &builder, Entries entries, unsigned shift, unsigned bits,
                      bool moves_rows)
{
    uint64_t count = entries.buckets.entries;
    PassArgs args{{}, entries.keys};
    args.keys.shift = shift;
    args.keys.mask = (1U << bits) - 1;
    args.bits = bits;
    if (moves_rows)
        args.rows = entries.rows;
    else if (entries.positions)
        args.rows = matrix_of({const_cast<uint32_t *>(entries.positions), GPUREDUCE_I32}, count, 1);
    auto row_bytes = unsigned(args.rows.row_bytes());
    args.unit = unit_of(args.rows);
    args.row_units = row_bytes / args.unit;
    uint64_t moved_bytes = moves_rows ? row_bytes : sizeof(uint32_t);
    args.keys_out = builder.scratch<uint16_t>(count);
    args.rows_out = builder.scratch<char>(count * moved_bytes);

    uint64_t buckets = entries.buckets.count << bits;
    Values offsets = builder.scratch_values(GPUREDUCE_I64, buckets + 1);
    args.offsets = static_cast<const int64_t *>(offsets.data);
    args.totals = builder.scratch<uint32_t>(2 * buckets);
    args.taken = args.totals + buckets;
    builder.clear(args.totals, 2 * buckets * sizeof(uint32_t));

    unsigned entry_bytes = sizeof(uint32_t) + sizeof(uint16_t) + row_bytes;
    unsigned height = min(kMaxHeight, kTileBudget / entry_bytes / kThreads * kThreads);
    args.path = cut_merge_path(builder, entries.buckets, height, 1);
    PassArgs counting = args;
    counting.path.tiles_per_piece =
        uint32_t(min(divide_up(args.path.tiles, kCountingBlocks), kMaxTilesCounted));
    builder.launch(count_kernel, {counting.path.pieces(), kThreads, count * args.keys.size},
                   counting);
    running_total(builder, offsets, {args.totals, GPUREDUCE_I32}, buckets);
    args.keys.fault = 0;
    builder.launch(split_kernel,
                   {args.path.pieces(), kThreads,
                    count * (args.keys.size + row_bytes + sizeof(uint16_t) + moved_bytes),
                    unsigned(sizeof(TileSort) + kMaxDigits * sizeof(uint32_t) +
                             tile_bytes(height, entry_bytes))},
                   args);

    entries.buckets.offsets = offsets;
    entries.buckets.count = buckets;
    entries.has_moved |= moves_rows;
    entries.spare_bytes -= sizeof(uint16_t) + moved_bytes;
    entries.keys = {args.keys_out, sizeof(uint16_t), UINT16_MAX + 1};
    if (moves_rows)
        entries.rows.values.data = args.rows_out;
    else
        entries.positions = static_cast<const uint32_t *>(args.rows_out);
    return entries;
}

} // namespace gr::buckets
