// A least-significant-digit radix sort of rows by their keys, with a pass for each byte.
//
// This is Adinets and Merrill's Onesweep. One launch counts the digits of every pass, so that a
// pass is a single launch, whose tiles find their places by decoupled look-back. The grids cover
// the most keys that there may be, and the blocks that get none end at once. So does a whole pass
// if all keys have the same digit in it, as small integers do in most.
#include "kernels/cuda/keys/key_sort.cuh"

#include "kernels/cuda/group/radix_sort.cuh"

namespace gr {
namespace {

constexpr unsigned kBits = 8, kDigits = 1 << kBits, kMaxColumnPasses = 64 / kBits;
constexpr unsigned kThreads = kDigits, kWarps = kThreads / kWarp;
constexpr int kItems = 12;
constexpr unsigned kTile = kThreads * kItems;

// What a tile tells later ones about one digit. It is written and read as a whole.
struct alignas(uint64_t) Status {
    uint32_t count;
    uint16_t stamp;        // One more than the pass that it belongs to.
    uint16_t is_inclusive; // `count` covers the earlier tiles too.
};

struct Census {
    uint32_t totals[GPUREDUCE_MAX_KEYS * kMaxColumnPasses][kDigits];
    uint32_t needed; // A bit for each pass in which the keys' digits are not all the same.
};

struct Column {
    Values values;
    uint64_t sign_bit; // Flipping this makes the values sort as unsigned.
    unsigned first_pass, passes;

    __device__ uint64_t key_at(uint32_t row) const
    {
        return load_one<int64_t>(values, row) ^ sign_bit;
    }
};

// Rows in the order that a pass has left them in, with their keys in that pass's column.
struct Pairs {
    uint64_t *keys;
    uint32_t *rows;
};

struct SortArgs {
    Column column;
    const uint32_t *count;
    Census *census;
    uint64_t (*statuses)[kDigits]; // A Status for each tile and digit.
    Pairs buffers[2];
    uint32_t *order, *ranks;
    unsigned pass;
    bool is_last;
};

__device__ inline unsigned digit_of(uint64_t key, unsigned byte)
{
    return key >> byte * kBits & (kDigits - 1);
}

// Takes the census of one column, and clears the tiles' statuses.
__global__ void __launch_bounds__(kThreads) census_kernel(LaunchContext context, SortArgs args)
{
    __shared__ uint32_t counts[kMaxColumnPasses][kDigits];
    const Column &column = args.column;
    uint32_t begin = block_number(context) * kTile;
    if (!begin_kernel(context, args) || begin >= *args.count)
        return;
    for (unsigned byte = 0; byte < column.passes; byte++)
        counts[byte][threadIdx.x] = 0;
    __syncthreads();
    uint32_t end = min(begin + kTile, *args.count);
#pragma unroll 4
    for (uint32_t row = begin + threadIdx.x; row < end; row += kThreads) {
        uint64_t key = column.key_at(row);
        for (unsigned byte = 0; byte < column.passes; byte++)
            atomicAdd(&counts[byte][digit_of(key, byte)], 1);
    }
    __syncthreads();

    uint64_t first_key = column.key_at(0);
    uint32_t needed = 0;
    for (unsigned byte = 0; byte < column.passes; byte++) {
        uint32_t count = counts[byte][threadIdx.x];
        if (count)
            add_in_global(&args.census->totals[column.first_pass + byte][threadIdx.x], count);
        if (threadIdx.x == digit_of(first_key, byte) && count != end - begin)
            needed |= 1U << (column.first_pass + byte);
    }
    if (needed)
        atomicOr(&args.census->needed, needed);
    args.statuses[block_number(context)][threadIdx.x] = 0;
}

// Publishes the tile's count of the thread's digit.
__device__ inline void publish(const SortArgs &args, uint32_t tile, uint32_t count,
                               bool is_inclusive)
{
    volatile uint64_t &status = args.statuses[tile][threadIdx.x];
    status = same_bits<uint64_t>(Status{count, uint16_t(args.pass + 1), is_inclusive});
}

// Returns the count of the thread's digit in the tiles before this one.
__device__ inline uint32_t look_back(const SortArgs &args, uint32_t tile)
{
    uint32_t sum = 0;
    while (tile) {
        const volatile uint64_t &status = args.statuses[tile - 1][threadIdx.x];
        auto seen = same_bits<Status>(uint64_t{status});
        if (seen.stamp == args.pass + 1) {
            sum += seen.count;
            tile = seen.is_inclusive ? 0 : tile - 1;
        }
    }
    return sum;
}

// A warp holds a contiguous part of its tile, so that ranking it keeps the order of equal digits.
__device__ inline unsigned place_of(int u)
{
    return (threadIdx.x / kWarp * kItems + u) * kWarp + lane_number();
}

// Loads a tile as the passes in the mask `done` have left it. Padding gets the highest key.
__device__ __forceinline__ void load_pairs(const SortArgs &args, uint32_t done, uint32_t begin,
                                           unsigned present, uint64_t (&keys)[kItems],
                                           uint32_t (&rows)[kItems])
{
    const Column &column = args.column;
    const Pairs &from = args.buffers[__popc(done) % 2];
    auto has = [&](int u) { return place_of(u) < present; };
#pragma unroll
    for (int u = 0; u < kItems; u++)
        rows[u] = done && has(u) ? from.rows[begin + place_of(u)] : begin + place_of(u);
    // The first pass of a column fetches its keys, and the later ones find them beside the rows.
    bool fetches = done >> column.first_pass == 0;
    int64_t values[kItems];
    load_each(
        fetches ? column.values : Values{from.keys, GPUREDUCE_I64, false},
        [&](int u) { return fetches ? rows[u] : begin + place_of(u); }, has, values);
#pragma unroll
    for (int u = 0; u < kItems; u++)
        keys[u] = has(u) ? values[u] ^ (fetches ? column.sign_bit : 0) : UINT64_MAX;
}

// The last pass is never left out, since it writes the results.
__global__ void __launch_bounds__(kThreads, 3)
    pass_kernel(LaunchContext context, const __grid_constant__ SortArgs args)
{
    __shared__ uint64_t ordered_keys[kTile], warp_sums[kWarps];
    __shared__ uint32_t ordered_rows[kTile];
    __shared__ uint32_t shifts[kDigits]; // From a place in the tile to one in the output.
    __shared__ uint16_t counters[kWarps][kDigits];
    uint32_t tile = block_number(context);
    uint32_t begin = tile * kTile;
    if (!begin_kernel(context, args))
        return;
    uint32_t count = *args.count, needed = args.census->needed;
    if (begin >= count || !(args.is_last || needed >> args.pass & 1))
        return;

    // Rank each key among those of its warp and digit.
    uint32_t done = needed & ((1U << args.pass) - 1);
    unsigned present = min(kTile, count - begin);
    unsigned byte = args.pass - args.column.first_pass;
    uint64_t keys[kItems];
    uint32_t rows[kItems];
    uint16_t ranks[kItems];
    load_pairs(args, done, begin, present, keys, rows);
    uint32_t total = args.census->totals[args.pass][threadIdx.x];
    uint16_t *own_counters = counters[threadIdx.x / kWarp];
    for (unsigned digit = lane_number(); digit < kDigits; digit += kWarp)
        own_counters[digit] = 0;
    __syncwarp();
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        unsigned digit = digit_of(keys[u], byte);
        ranks[u] = uint16_t(rank_among(peers_of<kBits>(digit), own_counters[digit], true));
    }
    __syncthreads();

    // Each thread now has a digit. One sum finds where that begins in the tile and in the output.
    uint32_t in_tile = 0;
#pragma unroll
    for (unsigned warp = 0; warp < kWarps; warp++)
        in_tile += counters[warp][threadIdx.x];
    publish(args, tile, in_tile, false);
    uint64_t all;
    uint64_t before = block_exclusive_sum(uint64_t{total} << 32 | in_tile, warp_sums, all);
    auto place = uint16_t(before);
#pragma unroll
    for (unsigned warp = 0; warp < kWarps; warp++) {
        uint16_t in_warp = counters[warp][threadIdx.x];
        counters[warp][threadIdx.x] = place;
        place += in_warp;
    }
    __syncthreads();

    // Order the tile in shared memory, so that the writes to global memory are coalesced.
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        unsigned at = own_counters[digit_of(keys[u], byte)] + ranks[u];
        ordered_keys[at] = keys[u];
        ordered_rows[at] = rows[u];
    }
    uint32_t earlier = look_back(args, tile);
    publish(args, tile, earlier + in_tile, true);
    shifts[threadIdx.x] = uint32_t(before >> 32) + earlier - uint32_t(before);
    __syncthreads();

    const Pairs &to = args.buffers[(__popc(done) + 1) % 2];
#pragma unroll 4
    for (unsigned at = threadIdx.x; at < present; at += kThreads) {
        uint32_t rank = shifts[digit_of(ordered_keys[at], byte)] + at;
        (args.is_last ? args.order : to.rows)[rank] = ordered_rows[at];
        if (!args.is_last)
            to.keys[rank] = ordered_keys[at];
        else if (args.ranks)
            args.ranks[ordered_rows[at]] = rank;
    }
}

// Calls `use` with each column, from the least significant on.
template <class Use>
void each_column(const KeySort &sort, Use use)
{
    unsigned first_pass = 0;
    for (unsigned c = sort.keys.count; c--;) {
        unsigned passes = gr_dtype_size(sort.keys.at[c].dtype);
        uint64_t sign_bit = uint64_t{!sort.is_unsigned[c]} << (passes * kBits - 1);
        use(Column{sort.keys.at[c], sign_bit, first_pass, passes}, c == 0);
        first_pass += passes;
    }
}

void add_passes(Builder &builder, const KeySort &sort)
{
    uint64_t tiles = divide_up(sort.room, kTile);
    SortArgs args{{}, sort.count, builder.zeroed_scratch<Census>(1)};
    args.statuses = builder.scratch<uint64_t[kDigits]>(tiles);
    for (Pairs &buffer : args.buffers)
        buffer = {builder.scratch<uint64_t>(sort.room), builder.scratch<uint32_t>(sort.room)};
    args.order = sort.order;
    args.ranks = sort.ranks;
    each_column(sort, [&](const Column &column, bool) {
        args.column = column;
        builder.launch(census_kernel, {tiles, kThreads, 2 * column.values.cost(sort.room)}, args);
    });
    each_column(sort, [&](const Column &column, bool is_last) {
        args.column = column;
        for (unsigned byte = 0; byte < column.passes; byte++) {
            args.pass = column.first_pass + byte;
            args.is_last = is_last && byte + 1 == column.passes;
            builder.launch(pass_kernel, {tiles, kThreads, uint64_t{40} * sort.room}, args);
        }
    });
}

} // namespace

void sort_keys(Builder &builder, const KeySort &sort)
{
    builder.with_temporary_scratch([&] { add_passes(builder, sort); });
}

} // namespace gr
