// A stable radix sort of an index, which also finds where each group begins.
//
// Each entry becomes one word, group << shift | entry, so sorting the words by their upper bits
// moves the group and the entry together. A short index is sorted by one counting sort in a single
// launch. A long one takes least-significant-digit passes of three launches each.
#include "kernels/cuda/group/radix_sort.cuh"

#include "kernels/cuda/core/staging.cuh"

namespace gr {
namespace {

struct SortArgs {
    Values index; // This is absent after the first kernel, which turns it into words.
    uint32_t index_fault;
    Groups groups;
    uint64_t *from, *to;
    // Indexed by [tile][digit]. It first holds each tile's count of the digit, and then the count
    // in all earlier tiles.
    uint64_t *counts;
    uint64_t *totals; // The count of each digit in the whole index.
    uint32_t tiles;
    unsigned low_bit, bits;

    __host__ __device__ unsigned digits() const { return (1U << bits) + 1; }
    // Rows of counts are padded to whole sectors.
    __host__ __device__ unsigned pitch() const { return unsigned(divide_up(digits(), 4)) * 4; }

    // Dropped entries get a digit of their own, after the others.
    __device__ unsigned digit_of(uint64_t word) const
    {
        return int64_t(word) < 0 ? 1U << bits : unsigned(word >> low_bit) & ((1U << bits) - 1);
    }
};

// ---- A short index: each block reads all of it, and places the entries of its own groups ----

constexpr unsigned kShortThreads = 1024, kShortBlocks = 128, kShortSpan = 256;
constexpr int kShortBatch = 8;

// Calls visit(entry, index, present) for the warp's own chunk of the index, 32 entries at a time.
template <class Visit>
__device__ inline void each_entry(const SortArgs &args, Visit visit)
{
    unsigned entries = unsigned(args.groups.entries);
    unsigned chunk =
        unsigned(divide_up(entries, kShortThreads * kShortBatch)) * kShortBatch * kWarp;
    unsigned begin = threadIdx.x / kWarp * chunk;
    for (unsigned base = begin; base < min(begin + chunk, entries); base += kShortBatch * kWarp) {
        auto at = [&](int u) { return base + u * kWarp + lane_number(); };
        auto has = [&](int u) { return at(u) < entries; };
        int64_t index[kShortBatch];
        load_each(args.index, at, has, index);
#pragma unroll
        for (int u = 0; u < kShortBatch; u++)
            visit(at(u), index[u], has(u));
    }
}

__global__ void __launch_bounds__(kShortThreads)
    short_plan_kernel(LaunchContext context, SortArgs args)
{
    constexpr unsigned kWarps = kShortThreads / kWarp;
    __shared__ unsigned counters[kShortSpan][kWarps + 1];
    __shared__ unsigned warp_sums[kWarps], before_block;
    const Groups &groups = args.groups;
    unsigned span = 1U << args.bits;
    uint64_t low = uint64_t{block_number(context)} * span;
    unsigned owned = unsigned(min<uint64_t>(span, groups.count - low));
    unsigned warp = threadIdx.x / kWarp;
    for (unsigned digit = warp; digit < span; digit += kWarps)
        counters[digit][lane_number()] = 0;
    if (threadIdx.x == 0)
        before_block = 0;
    if (!begin_kernel(context, args))
        return;
    if (thread_number(context) == 0)
        seal_fault(context);
    __syncthreads();

    // Count the block's own groups for each warp, and the entries of all lower groups.
    FirstBadIndex bad_index;
    unsigned lower = 0;
    each_entry(args, [&](unsigned entry, int64_t index, bool present) {
        if (!present || !bad_index.check(index, groups.count, entry))
            return;
        lower += uint64_t(index) < low;
        if (index - low < owned)
            atomicAdd(&counters[index - low][warp], 1);
    });
    if (block_number(context) == 0)
        bad_index.report_as(context, args.index_fault, groups.count);
    lower = warp_inclusive_scan(lower, [](unsigned a, unsigned b) { return a + b; });
    if (lane_number() == kWarp - 1)
        atomicAdd(&before_block, lower);
    __syncthreads();

    // Turn the counts into places, in order of group and then of warp.
    unsigned place = before_block;
    for (unsigned digit = warp; digit - warp < owned; digit += kWarps) {
        unsigned total = 0;
        unsigned count = digit < owned ? counters[digit][lane_number()] : 0;
        unsigned first = place + block_exclusive_sum(count, warp_sums, total);
        if (digit < owned)
            counters[digit][lane_number()] = first;
        if (digit < owned && lane_number() == 0)
            store_one<int64_t>(groups.offsets, low + digit, first);
        place += total;
        __syncthreads();
    }
    if (low + owned == groups.count) {
        if (threadIdx.x == 0)
            store_one<int64_t>(groups.offsets, groups.count, place);
        for (uint64_t rest = place + threadIdx.x; rest < groups.entries; rest += kShortThreads)
            args.to[rest] = kDropped;
    }

    each_entry(args, [&](unsigned entry, int64_t index, bool present) {
        bool own = present && index - low < owned;
        if (!__any_sync(kAllLanes, own))
            return;
        unsigned digit = own ? unsigned(index - low) : kShortSpan;
        unsigned at =
            rank_among(__match_any_sync(kAllLanes, digit), counters[own ? digit : 0][warp], own);
        if (own && at < groups.entries)
            args.to[at] = uint64_t(index) << groups.shift | entry;
    });
}

// ---- A long index: each pass counts digits, takes their prefix sums, and moves the words ----

constexpr unsigned kThreads = 256, kWarps = kThreads / kWarp;
constexpr int kItems = 16;
constexpr unsigned kTile = kThreads * kItems;
constexpr unsigned kMaxBits = 9, kMaxDigits = (1U << kMaxBits) + 1;

// Counts the digits of each tile. In the first pass `Source` is the index's type, and the kernel
// also writes the words, so that the index is read only once. In later passes it is uint64_t.
template <class Source>
__global__ void __launch_bounds__(kThreads) count_kernel(LaunchContext context, SortArgs args)
{
    constexpr bool kFirst = std::is_signed_v<Source>;
    __shared__ int32_t counts[kMaxDigits];
    unsigned digits = args.digits();
    for (unsigned digit = threadIdx.x; digit < digits; digit += kThreads)
        counts[digit] = 0;
    if (!begin_kernel(context, args))
        return;
    __syncthreads();

    uint64_t first = uint64_t{block_number(context)} * kTile + threadIdx.x;
    int left = int(min<int64_t>(kTile, int64_t(args.groups.entries - first)));
    const Source *source =
        static_cast<const Source *>(kFirst ? args.index.data : args.from) + first;
    Source values[kItems];
#pragma unroll
    for (int u = 0; u < kItems; u++)
        values[u] = load_if<Source, 1>(u * int{kThreads} < left, source + u * kThreads).at[0];
    unsigned bad = 0;
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        uint64_t word = values[u];
        if (kFirst && word >= args.groups.count) {
            word = kDropped;
            bad |= unsigned{u * int{kThreads} < left} << u;
        } else if (kFirst) {
            word = word << args.groups.shift | (first + u * kThreads);
        }
        if (u * int{kThreads} < left) {
            if (kFirst)
                args.from[first + u * kThreads] = word;
            atomicAdd(&counts[args.digit_of(word)], 1);
        }
    }
    if (bad && args.index_fault) {
        unsigned at = (__ffs(bad) - 1) * kThreads;
        report(context, args.index_fault, first + at, source[at], int64_t(args.groups.count));
    }
    __syncthreads();
    for (unsigned digit = threadIdx.x; digit < digits; digit += kThreads)
        args.counts[uint64_t{block_number(context)} * args.pitch() + digit] = counts[digit];
}

// total_kernel turns the counts into prefix sums over the tiles. A block takes as many digits as
// fill a memory sector, and each thread takes a range of tiles for one of those digits.
constexpr unsigned kTotalThreads = 1024, kTotalDigits = 4;

__global__ void __launch_bounds__(kTotalThreads) total_kernel(LaunchContext context, SortArgs args)
{
    constexpr unsigned kChunks = kTotalThreads / kTotalDigits;
    __shared__ uint64_t sums[kTotalDigits][kChunks], warp_sums[kTotalThreads / kWarp];
    unsigned digit = block_number(context) * kTotalDigits + threadIdx.x % kTotalDigits;
    uint64_t each = divide_up(args.tiles, kChunks);
    uint64_t begin = threadIdx.x / kTotalDigits * each;
    uint64_t end = digit < args.digits() ? min<uint64_t>(args.tiles, begin + each) : 0;
    uint64_t *column = args.counts + digit;
    if (!begin_kernel(context, args))
        return;

    uint64_t sum = 0;
#pragma unroll 4
    for (uint64_t tile = begin; tile < end; tile++)
        sum += column[tile * args.pitch()];
    uint64_t *own = &sums[threadIdx.x % kTotalDigits][threadIdx.x / kTotalDigits];
    *own = sum;
    __syncthreads();
    uint64_t total = 0;
    uint64_t *flat = &sums[threadIdx.x / kChunks][threadIdx.x % kChunks];
    *flat = block_exclusive_sum(*flat, warp_sums, total);
    __syncthreads();

    uint64_t before = *own - sums[threadIdx.x % kTotalDigits][0];
    for (uint64_t tile = begin; tile < end; tile += 4) {
        uint64_t counts[4];
#pragma unroll
        for (int u = 0; u < 4; u++)
            counts[u] = tile + u < end ? column[(tile + u) * args.pitch()] : 0;
#pragma unroll
        for (int u = 0; u < 4; before += counts[u++])
            if (tile + u < end)
                column[(tile + u) * args.pitch()] = before;
    }
    if (threadIdx.x / kTotalDigits == kChunks - 1)
        args.totals[digit] = before;
}

// Moves each word of a tile to its place in the output, keeping the order of equal digits.
__global__ void __launch_bounds__(kThreads, 3) move_kernel(LaunchContext context, SortArgs args)
{
    constexpr unsigned kEach = divide_up(kMaxDigits, kThreads);
    __shared__ uint64_t ordered[kTile];
    __shared__ uint16_t counters[kWarps][kMaxDigits + 1];
    // For each digit, from a position in the tile to the output.
    __shared__ int64_t shifts[kMaxDigits];
    __shared__ uint64_t warp_sums[kWarps];
    unsigned digits = args.digits();
    unsigned warp = threadIdx.x / kWarp;
    for (unsigned digit = lane_number(); digit < digits; digit += kWarp)
        counters[warp][digit] = 0;
    __syncwarp();
    if (!begin_kernel(context, args))
        return;

    // Rank each word among those of its warp and digit. Padding counts as dropped.
    uint64_t begin = uint64_t{block_number(context)} * kTile;
    unsigned present = unsigned(min<uint64_t>(kTile, args.groups.entries - begin));
    uint64_t words[kItems];
    uint16_t ranks[kItems];
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        unsigned at = (warp * kItems + u) * kWarp + lane_number();
        words[u] = at < present ? args.from[begin + at] : kDropped;
    }
    for (unsigned digit = threadIdx.x; digit < digits; digit += kThreads) {
        shifts[digit] =
            int64_t(args.counts[uint64_t{block_number(context)} * args.pitch() + digit]);
        ordered[digit] = args.totals[digit];
    }
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        unsigned digit = args.digit_of(words[u]);
        ranks[u] = uint16_t(rank_among(peers_of<kMaxBits + 1>(digit), counters[warp][digit], true));
    }
    __syncthreads();

    // Turn the counts into places in the tile, in order of digit and then of warp. The same sum, in
    // its upper bits, finds where each digit begins in the output.
    constexpr unsigned kPlaceBits = 16;
    unsigned first = threadIdx.x * kEach;
    unsigned end = min(first + kEach, digits);
    uint64_t count = 0;
    for (unsigned digit = first; digit < end; digit++) {
        count += ordered[digit] << kPlaceBits;
#pragma unroll
        for (unsigned w = 0; w < kWarps; w++)
            count += counters[w][digit];
    }
    uint64_t total = 0;
    uint64_t before = block_exclusive_sum(count, warp_sums, total);
    auto place = uint16_t(before);
    before >>= kPlaceBits;
    for (unsigned digit = first; digit < end; before += ordered[digit++]) {
        shifts[digit] += int64_t(before) - place;
#pragma unroll
        for (unsigned w = 0; w < kWarps; w++) {
            uint16_t own = counters[w][digit];
            counters[w][digit] = place;
            place += own;
        }
    }
    __syncthreads();

    // Order the tile in shared memory, so that the writes to global memory are coalesced.
#pragma unroll
    for (int u = 0; u < kItems; u++)
        ordered[counters[warp][args.digit_of(words[u])] + ranks[u]] = words[u];
    __syncthreads();
#pragma unroll 4
    for (unsigned at = threadIdx.x; at < present; at += kThreads)
        args.to[shifts[args.digit_of(ordered[at])] + at] = ordered[at];
}

// Finds each group's offset by a binary search of the sorted words.
__global__ void __launch_bounds__(kThreads) bounds_kernel(LaunchContext context, Groups groups)
{
    uint64_t group = thread_number(context);
    if (!begin_kernel(context, groups) || group > groups.count)
        return;
    uint64_t low = 0;
    for (uint64_t high = groups.entries; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (groups.sorted[middle] >> groups.shift < group)
            low = middle + 1;
        else
            high = middle;
    }
    store_one<int64_t>(groups.offsets, group, int64_t(low));
}

void sort_long(Builder &builder, SortArgs args)
{
    const Groups &groups = args.groups;
    unsigned key_bits = max(1U, log2_up(groups.count));
    unsigned passes = unsigned(divide_up(key_bits, kMaxBits));
    args.bits = unsigned(divide_up(key_bits, passes));
    args.tiles = uint32_t(divide_up(groups.entries, kTile));
    args.counts = builder.scratch<uint64_t>(uint64_t{args.tiles} * args.pitch());
    args.totals = builder.scratch<uint64_t>(args.pitch());
    args.from = builder.scratch<uint64_t>(groups.entries);
    if (passes % 2 == 0)
        std::swap(args.from, args.to);

    if (args.index_fault)
        builder.expect_faults();
    for (unsigned pass = 0; pass < passes && groups.entries; pass++) {
        args.low_bit = groups.shift + pass * args.bits;
        uint64_t cost = 8 * groups.entries;
        auto count = pass                                ? count_kernel<uint64_t>
                     : args.index.dtype == GPUREDUCE_I32 ? count_kernel<int32_t>
                                                         : count_kernel<int64_t>;
        builder.launch(count, {args.tiles, kThreads, cost + args.index.cost(groups.entries)}, args);
        args.index = {};
        builder.launch(total_kernel, {args.pitch() / kTotalDigits, kTotalThreads, cost}, args);
        builder.launch(move_kernel, {args.tiles, kThreads, 3 * cost}, args);
        std::swap(args.from, args.to);
    }
    builder.launch(bounds_kernel,
                   {divide_up(groups.count + 1, kThreads), kThreads, 64 * groups.count}, groups);
}

} // namespace

bool is_short_index(const Groups &groups)
{
    return groups.entries <= tuning::kShortSortMaxEntries &&
           groups.count <= 2 * kShortBlocks * kShortSpan;
}

void radix_sort(Builder &builder, const Job &job, uint32_t index_fault, const Groups &groups)
{
    SortArgs args{job.values(GR_INDEX), index_fault, groups, nullptr,
                  const_cast<uint64_t *>(groups.sorted)};
    if (!is_short_index(groups))
        return sort_long(builder, args);
    args.index = snapshot(builder, job, GR_INDEX);
    args.bits = log2_up(min<uint64_t>(divide_up(groups.count, kShortBlocks), kShortSpan));
    uint64_t blocks = max<uint64_t>(1, divide_up(groups.count, 1U << args.bits));
    builder.launch(short_plan_kernel, {blocks, kShortThreads, 0}, args);
}

} // namespace gr
