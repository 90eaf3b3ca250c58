// `route`. A short job is one launch, in which every block counts all the ids, and so knows the
// offsets and whether the job has failed without waiting for any other. A long job sorts its ids as
// for a plan, and then moves the sorted groups apart to make room for the padding.
#include "kernels/cuda/core/flat_scan.cuh"
#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/group/radix_sort.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {
namespace {

constexpr int64_t kNowhere = -1;

// The inverse of an id that has no place. After a failure it keeps queued work in bounds.
__device__ inline int64_t unplaced(bool failed)
{
    return failed ? 0 : kNowhere;
}

struct Route {
    Values counts, offsets, order, inverse;
    uint64_t entries, groups, length;
    uint32_t pad_to;
    uint32_t id_fault; // This is 0 if bad ids are dropped.

    template <class Size>
    __device__ Size padded(Size count) const
    {
        return (count + pad_to - 1) / pad_to * pad_to;
    }

    uint64_t cost() const
    {
        return counts.cost(groups) + offsets.cost(groups) + order.cost(length) +
               inverse.lookup_cost(entries, 1);
    }
};

// ---- A short job: each block places a share of the ids, and writes a share of the padding ----

constexpr unsigned kShortThreads = 1024, kShortMaxGroups = 4096;

// The first threads of a block place an id each, while this many others write padding.
constexpr unsigned kPadders = kShortThreads / 2;
static_assert(tuning::kShortRouteMaxEntries <=
              tuning::kShortRouteBlocks * (kShortThreads - kPadders));

struct ShortArgs {
    Route route;
    Values ids;
    unsigned blocks;
    unsigned share; // The ids that each block places, which are a whole number of warps.
};

// Shared memory with two words for each group, and for the bad ids as one more group.
struct Counters {
    // The ids before the block's share, and then the place of the share's next id.
    unsigned next[kShortMaxGroups + 1];
    // The other ids, and then the place after the group's last id.
    unsigned ends[kShortMaxGroups + 1];
};

__device__ inline unsigned group_of(const Route &route, int64_t id)
{
    return unsigned(min(uint64_t(id), route.groups));
}

__device__ inline void count_ids(const ShortArgs &args, unsigned share_begin, Counters &counters)
{
    constexpr int kBatch = 8;
    auto entries = unsigned(args.route.entries);
    for (unsigned first = (threadIdx.x - lane_number()) * kBatch + lane_number(); first < entries;
         first += kShortThreads * kBatch) {
        auto at = [&](int u) { return first + u * kWarp; };
        auto has = [&](int u) { return at(u) < entries; };
        int64_t ids[kBatch];
        load_each(args.ids, at, has, ids);
#pragma unroll
        for (int u = 0; u < kBatch; u++) {
            unsigned *counts = at(u) < share_begin ? counters.next : counters.ends;
            if (has(u))
                atomicAdd(&counts[group_of(args.route, ids[u])], 1);
        }
    }
}

// One block calls this, so it can seal an earlier fault itself.
__device__ inline void report_bad_id(const LaunchContext &context, const ShortArgs &args)
{
    if (threadIdx.x == 0)
        seal_fault(context);
    __syncthreads();
    FirstBadIndex bad_id;
    for (uint64_t entry = threadIdx.x; entry < args.route.entries; entry += kShortThreads)
        bad_id.check(load_one<int64_t>(args.ids, entry), args.route.groups, entry);
    bad_id.report_as(context, args.route.id_fault, args.route.groups);
}

// Turns the counts into places. A job that has failed has only empty groups.
__device__ inline void lay_out_groups(const Route &route, bool failed, bool writes_outputs,
                                      Counters &counters)
{
    __shared__ unsigned warp_sums[kShortThreads / kWarp];
    unsigned carry = 0;
    for (unsigned group = threadIdx.x; group - threadIdx.x < route.groups; group += kShortThreads) {
        bool exists = group < route.groups;
        unsigned count = exists && !failed ? counters.next[group] + counters.ends[group] : 0;
        unsigned total;
        unsigned offset = carry + block_exclusive_sum(route.padded(count), warp_sums, total);
        carry += total;
        if (exists) {
            counters.next[group] += offset;
            counters.ends[group] = offset + count;
        }
        if (exists && writes_outputs) {
            store_one<int64_t>(route.counts, group, count);
            store_one<int64_t>(route.offsets, group, offset);
        }
        __syncthreads();
    }
    if (writes_outputs && threadIdx.x == 0)
        store_one<int64_t>(route.offsets, route.groups, carry);
}

// A barrier for the block's first `threads`, which are whole warps.
__device__ inline void sync_first_threads(unsigned threads)
{
    asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
}

// The threads of the block's share call this, with an id that is bad if they have no entry. Their
// warps take turns, so that each group's ids keep their order.
__device__ inline void place_id(const ShortArgs &args, unsigned entry, int64_t id, bool failed,
                                Counters &counters)
{
    const Route &route = args.route;
    unsigned group = group_of(route, id);
    bool is_placed = group < route.groups && !failed;
    unsigned peers = __match_any_sync(kAllLanes, group);
    int64_t place = 0;
    for (unsigned warp = 0; warp < args.share / kWarp; warp++) {
        if (warp)
            sync_first_threads(args.share);
        if (warp == threadIdx.x / kWarp)
            place = rank_among(peers, counters.next[group], is_placed);
    }
    if (is_placed)
        store_one<int64_t>(route.order, place, entry);
    if (entry < route.entries)
        store_one(route.inverse, entry, is_placed ? place : unplaced(failed));
}

__device__ inline bool is_padding(const Route &route, unsigned place, const Counters &counters)
{
    auto groups = unsigned(route.groups);
    unsigned ended = 0;
    for (unsigned step = 1U << (31 - __clz(int(groups | 1))); step; step /= 2)
        if (ended + step <= groups && counters.ends[ended + step - 1] <= place)
            ended += step;
    return ended == groups || (ended && place < route.padded(counters.ends[ended - 1]));
}

__global__ void __launch_bounds__(kShortThreads, 1)
    short_route_kernel(LaunchContext context, const __grid_constant__ ShortArgs args)
{
    __shared__ Counters counters;
    const Route &route = args.route;
    for (unsigned group = threadIdx.x; group <= route.groups; group += kShortThreads)
        counters.next[group] = counters.ends[group] = 0;
    if (!begin_kernel(context, args))
        return;
    __syncthreads();

    unsigned block = block_number(context);
    unsigned entry = block * args.share + threadIdx.x;
    bool has_entry = threadIdx.x < args.share && entry < route.entries;
    int64_t id = has_entry ? load_one<int64_t>(args.ids, entry) : kNowhere;
    count_ids(args, block * args.share, counters);
    __syncthreads();
    bool failed = route.id_fault && (counters.next[route.groups] || counters.ends[route.groups]);
    if (failed && block == 0)
        report_bad_id(context, args);
    lay_out_groups(route, failed, block == 0, counters);

    if (threadIdx.x < args.share)
        place_id(args, entry, id, failed, counters);
    if (unsigned padder = threadIdx.x - (kShortThreads - kPadders); padder < kPadders)
        for (unsigned at = block * kPadders + padder; at < route.length;
             at += args.blocks * kPadders)
            if (is_padding(route, at, counters))
                store_one(route.order, at, kNowhere);
}

bool is_short(const Route &route)
{
    return route.entries <= tuning::kShortRouteMaxEntries && route.groups <= kShortMaxGroups &&
           route.length <= tuning::kShortRouteMaxLength;
}

void route_at_once(Builder &builder, const Job &job, const Route &route)
{
    uint64_t busy = max(divide_up(route.entries, kWarp), divide_up(route.length, kPadders));
    uint64_t blocks = min(max<uint64_t>(busy, 1), tuning::kShortRouteBlocks);
    ShortArgs args{route, snapshot(builder, job, GR_INDEX), unsigned(blocks),
                   unsigned(round_up(divide_up(route.entries, blocks), kWarp))};
    builder.launch(short_route_kernel,
                   {blocks, kShortThreads, blocks * args.ids.cost(route.entries) + route.cost()},
                   args);
}

// ---- A long job: sort, pad the counts, add them up, and place the sorted ids ----

constexpr unsigned kThreads = 256, kItems = 4;

struct LongArgs {
    Route route;
    Groups sorted;
    int64_t *padded_counts;
    const int64_t *offsets; // The output is not read back, as a client may be able to rewrite it.
    uint32_t pass_blocks;   // The blocks that read the sorted ids once.
    uint64_t pass_entries;  // How much of the inverse each pass writes.
};

// Calls `visit` with each of this thread's numbers in a grid_over() some range.
template <class Visit>
__device__ __forceinline__ void each_item(uint32_t block, Visit visit)
{
    uint64_t first = uint64_t{block} * kThreads * kItems + threadIdx.x;
#pragma unroll
    for (unsigned u = 0; u < kItems; u++)
        visit(first + u * kThreads);
}

Grid grid_over(uint64_t items, uint64_t cost)
{
    return {divide_up(items, uint64_t{kThreads} * kItems), kThreads, cost};
}

// Writes the counts, and fills the elements of the other outputs that no id may reach.
__global__ void __launch_bounds__(kThreads)
    prepare_kernel(LaunchContext context, const __grid_constant__ LongArgs args)
{
    if (!begin_kernel(context, args))
        return;
    const Route &route = args.route;
    bool failed = *context.failed != 0;
    bool places_all =
        load_one<int64_t>(args.sorted.offsets, route.groups) == int64_t(route.entries);
    each_item(block_number(context), [&](uint64_t at) {
        if (at < route.groups) {
            int64_t count = failed ? 0 : offsets_of(args.sorted, at).length();
            store_one(route.counts, at, count);
            args.padded_counts[at] = route.padded(count);
        }
        if (at < route.length && (!places_all || route.length != route.entries))
            store_one(route.order, at, kNowhere);
        if (at < route.entries && !places_all)
            store_one(route.inverse, at, unplaced(failed));
    });
}

__global__ void __launch_bounds__(kThreads)
    place_kernel(LaunchContext context, const __grid_constant__ LongArgs args)
{
    if (!begin_kernel(context, args))
        return;
    const Route &route = args.route;
    const Groups &sorted = args.sorted;
    uint64_t entries = *context.failed ? 0 : route.entries;
    uint32_t pass = block_number(context) / args.pass_blocks;
    each_item(block_number(context) % args.pass_blocks, [&](uint64_t at) {
        if (pass == 0 && at <= route.groups)
            store_one(route.offsets, at, args.offsets[at]);
        uint64_t word = load_if<uint64_t, 1, true>(at < entries, sorted.sorted + at).at[0];
        uint64_t entry = sorted.entry_in(word);
        bool inverts = entry - pass * args.pass_entries < args.pass_entries;
        if (at >= entries || word == kDropped || (pass && !inverts))
            return;
        uint64_t group = word >> sorted.shift;
        int64_t place = args.offsets[group] + at - load_one<int64_t>(sorted.offsets, group);
        if (pass == 0)
            store_one<int64_t>(route.order, place, entry);
        if (inverts)
            store_one(route.inverse, entry, place);
    });
}

void place_sorted_ids(Builder &builder, LongArgs args)
{
    const Route &route = args.route;
    uint64_t inverse_bytes = route.entries * gr_dtype_size(route.inverse.dtype);
    uint64_t cached = max<uint64_t>(1, tuning::cached_bytes(builder.card()));
    uint64_t passes = max<uint64_t>(1, divide_up(inverse_bytes, cached));
    if (passes > tuning::kRouteMaxPasses || route.inverse.on_host)
        passes = 1;
    Grid grid = grid_over(max(route.groups + 1, route.entries),
                          route.cost() + passes * route.entries * sizeof *args.sorted.sorted);
    args.pass_blocks = uint32_t(grid.blocks);
    args.pass_entries = divide_up(route.entries, passes);
    grid.blocks *= passes;
    builder.launch(place_kernel, grid, args);
}

void route_by_sorting(Builder &builder, Job job, const Route &route)
{
    job.index.rows = route.entries;
    job.index.cols = 1;
    job.flags |= GPUREDUCE_DETERMINISTIC;
    builder.watch_faults();
    Groups sorted = sorted_groups(builder, job, route.id_fault);

    Values padded_counts = builder.scratch_values(GPUREDUCE_I64, route.groups);
    Values offsets = builder.scratch_values(GPUREDUCE_I64, route.groups + 1);
    LongArgs args{route, sorted, static_cast<int64_t *>(padded_counts.data),
                  static_cast<const int64_t *>(offsets.data)};
    builder.launch(prepare_kernel, grid_over(max(route.groups, route.length), route.cost()), args);
    running_total(builder, offsets, padded_counts, route.groups);
    place_sorted_ids(builder, args);
}

} // namespace

void compile_route(Builder &builder, Job &job)
{
    Route route{job.values(GR_OUTPUTS, GPUREDUCE_ROUTE_COUNTS),
                job.values(GR_OUTPUTS, GPUREDUCE_ROUTE_OFFSETS),
                job.values(GR_OUTPUTS, GPUREDUCE_ROUTE_ORDER),
                job.values(GR_OUTPUTS, GPUREDUCE_ROUTE_INVERSE),
                gr_job_entries(&job),
                job.groups,
                gr_route_length(&job),
                uint32_t(gr_job_pad_to(&job)),
                job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX)};
    if (is_short(route))
        route_at_once(builder, job, route);
    else
        route_by_sorting(builder, job, route);
}

} // namespace gr
