// A scatter sum by atomics.
//
// Atomics on one address run one at a time, so entries are merged before they reach global memory.
// Neighbouring entries of the same group are merged in registers, and others in a cache in shared
// memory (shared_cache.cuh).
#include "kernels/cuda/scatter/atomics.cuh"

#include "kernels/cuda/scatter/atomics_batch.cuh"

namespace gr {
namespace {

constexpr unsigned kFewThreads = 256, kManyThreads = 512, kMaxThreads = 1024;

// Returns a mask of the lanes that begin a run, which are those whose group differs from that of
// the row before, `args.lanes` lanes below. It returns 0 if there are too many runs for merging to
// pay.
__device__ inline unsigned heads_of_runs(const AtomicArgs &args, uint32_t group)
{
    bool continues = shuffle_up(group, args.lanes) == group && lane_number() >= args.lanes;
    unsigned heads = __ballot_sync(kAllLanes, !continues || group == kNoGroup);
    return __popc(heads) <= tuning::kAtomicsMaxRunHeads ? heads : 0;
}

// Sums each run of rows with the same group into its last row, and sets `group` to kNoGroup in the
// run's other rows.
template <class A, int V>
__device__ inline void merge_across_lanes(const AtomicArgs &args, uint32_t &group, A (&v)[V])
{
    unsigned lanes = args.lanes;
    unsigned heads = heads_of_runs(args, group);
    if (!heads)
        return;
    // The number of lanes from the head of this lane's run up to this lane.
    unsigned behind = __clz(heads << (31 - lane_number()) & args.column_lanes);
#pragma unroll 1
    for (unsigned step = lanes; __any_sync(kAllLanes, step <= behind); step *= 2)
#pragma unroll
        for (int j = 0; j < V; j++) {
            A earlier = shuffle_up(v[j], step);
            if (step <= behind)
                v[j] = plus(v[j], earlier);
        }
    if (lane_number() + lanes < kWarp && !(heads >> (lane_number() + lanes) & 1))
        group = kNoGroup;
}

// The previous kernel writes only the sums, and lets this one start only after all earlier kernels
// have ended. This kernel can therefore load its first batch before it calls pdl_wait().
template <class A, int V, int U, Variant kVariant, bool kCached>
__global__ void __launch_bounds__(kVariant == Variant::kAny ? kManyThreads : kMaxThreads, 1)
    atomic_kernel(LaunchContext context, const __grid_constant__ AtomicArgs args)
{
    extern __shared__ uint4 shared[];
    pdl_launch_dependents();
    if (!abort_flag_is_clear(context) || (kCached && args.choice.chooses_partitions()))
        return pdl_wait();
    // Find the thread's row and columns, and the block's range of entries.
    unsigned lanes = args.lanes;
    unsigned stride = args.stride;
    unsigned place = args.warp_rows ? lane_number() : threadIdx.x;
    // Threads that are left over get the row `stride`, and stay idle.
    unsigned row = place * args.row_factor >> 16;
    unsigned lane = place - row * lanes;
    if (args.warp_rows)
        row = row < args.warp_rows ? threadIdx.x / kWarp * args.warp_rows + row : stride;
    uint32_t item = block_number(context);
    uint32_t tile = 0;
    if (args.tiles > 1) {
        tile = item % args.tiles;
        item /= args.tiles;
    }
    uint32_t pass_number = kVariant == Variant::kInPasses ? item / args.pass_blocks : 0;
    item -= pass_number * args.pass_blocks;
    uint32_t column = (tile * lanes + lane) * V;
    bool in_row = column < uint32_t(args.rows.cols);
    uint64_t begin = uint64_t{item} * args.block_step;
    auto count = uint32_t(min<uint64_t>(args.reach, args.entries - begin));

    auto add = [&](uint32_t group, const A(&v)[V]) {
        A *sums = static_cast<A *>(args.sums) + column + uint64_t{group} * uint32_t(args.rows.cols);
        add_pack_in_global(context, args.packed_sums, sums, v);
    };
    SumCache<A, V> cache{reinterpret_cast<A *>(shared), args.cache, lanes, stride, lane, row};
    // Sample the block's entries, to look for skew. The low half of an i64 is enough for that, and
    // needs no conversion that would wait for the load.
    uint32_t at = lane_number() * (args.block_step / kWarp + 1) +
                  threadIdx.x / kWarp * (args.block_step / kSamples + 1);
    bool samples = kCached && threadIdx.x < kSamples && at < count;
    unsigned words = args.index.dtype == GPUREDUCE_I64 ? 2 : 1;
    uint32_t sample =
        !kCached ? 0
                 : load_if<uint32_t, 1>(samples, static_cast<const uint32_t *>(args.index.data) +
                                                     (begin + at) * words)
                       .at[0];

    Pass pass;
    if (kVariant == Variant::kInPasses) {
        pass = Pass::of(args, pass_number, samples ? sample : kNoGroup,
                        uint32_t(load_one<int64_t>(args.index, begin)));
        if (pass.span == 0)
            return pdl_wait();
        sample = pass.filter(sample);
    }

    uint32_t first_bad = UINT32_MAX;
    FirstBadIndex bad_gather;
#pragma unroll 1
    for (uint32_t done = 0; done == 0 || (kCached && done < count); done += args.round_step) {
        uint32_t own = done + row;
        Batch<A, V, U> batch;
        batch.template read<kVariant>(args, begin + own, stride,
                                      row < stride ? int(count - own) : 0, column, pass,
                                      bad_gather);
        if (batch.bad)
            first_bad = min(first_bad, own + (__ffs(batch.bad) - 1) * stride);
        if (done == 0) {
            if (kCached)
                cache.open_if_worthwhile(samples ? sample : kNoGroup, item);
            pdl_wait();
        }
        // Merge entries within the thread and then across the warp. What remains goes to the cache,
        // or to global memory if the cache has no slot for it.
        auto &group = batch.group;
        auto &v = batch.v;
        bool merges = lanes <= kWarp / 2 && heads_of_runs(args, group[0]);
#pragma unroll
        for (int u = 0; u < U; u++) {
            if (u + 1 < U && group[u] == group[u + 1]) {
#pragma unroll
                for (int j = 0; j < V; j++)
                    v[u + 1][j] = plus(v[u + 1][j], v[u][j]);
                group[u] = kNoGroup;
            }
            if (merges)
                merge_across_lanes(args, group[u], v[u]);
            if (group[u] != kNoGroup && in_row && !(cache.is_open() && cache.add(group[u], v[u])))
                add(group[u], v[u]);
        }
    }
    if (cache.is_open())
        cache.flush(add);
    if (first_bad != UINT32_MAX && args.index_fault)
        report(context, args.index_fault, begin + first_bad,
               load_one<int64_t>(args.index, begin + first_bad), args.groups);
    if (kVariant == Variant::kAny)
        bad_gather.report_as(context, args.rows.gather_fault, args.rows.x_rows);
}

// Lays out a block of `threads` threads over rows.
void lay_out_threads(AtomicArgs &args, unsigned threads)
{
    // A row that straddles two warps takes two atomics, which costs more than a few idle lanes.
    unsigned idle = kWarp % args.lanes;
    args.warp_rows = idle && idle <= tuning::kAtomicsMaxIdleLanes ? kWarp / args.lanes : 0;
    args.stride = args.warp_rows ? threads / kWarp * args.warp_rows : threads / args.lanes;
    args.row_factor = unsigned(divide_up(1 << 16, args.lanes));
    for (unsigned bit = 0; bit < kWarp; bit += args.lanes)
        args.column_lanes |= 0x80000000U >> bit;
}

// Whether the groups have at most two entries each, on average.
bool is_sparse(const AtomicArgs &args)
{
    return args.entries <= 2 * uint64_t{args.groups};
}

// Shares the entries evenly among whole waves of blocks, and returns the blocks for each tile.
uint64_t lay_out_blocks(AtomicArgs &args, uint64_t wave)
{
    // In a sparse sum most atomics miss the L2 cache, so a sorted index should pass through the
    // output once and in order. For wide rows, short blocks achieve that. Narrow rows need
    // long-lived blocks for the sake of their cache, so those blocks take batches in turn.
    bool in_short_blocks = is_sparse(args) && args.lanes > tuning::kAtomicsNarrowLanes;
    bool in_turn = is_sparse(args) && !in_short_blocks && args.entries < INT32_MAX;
    uint64_t max_rounds =
        in_short_blocks ? tuning::kAtomicsShortBlockRounds : tuning::kAtomicsLongBlockRounds;
    uint64_t batch = args.round_step;
    uint64_t batches = divide_up(args.entries, batch);
    uint64_t blocks =
        max<uint64_t>(1, blocks_in_waves(batches * args.tiles, wave, max_rounds) / args.tiles);
    if (batches <= blocks)
        return batches;
    if (!in_turn) {
        args.reach = args.block_step =
            uint32_t(divide_up(args.entries, blocks * args.stride) * args.stride);
        return divide_up(args.entries, args.block_step);
    }
    args.round_step = uint32_t(blocks * batch);
    args.reach = INT32_MAX;
    return blocks;
}

// The number of passes over the index. Several pay only if they save many atomics from missing the
// L2 cache, and if the inputs are in device memory.
uint64_t passes_for(const AtomicArgs &args, const gr_cuda_card &card, uint64_t sum_bytes)
{
    uint64_t passes =
        divide_up(args.groups * args.rows.cols * sum_bytes, tuning::cached_bytes(card));
    bool pays =
        !is_sparse(args) && !args.choice.counts && !args.rows.x.on_host && !args.index.on_host;
    return pays && passes <= tuning::kAtomicsMaxPasses ? passes : 1;
}

// The number of threads in a block, and the most shared memory that its cache may take.
struct BlockShape {
    unsigned threads, bytes;
};

// `depth` is the number of packs that each resident thread adds. A very long job repays a large
// cache, if the card allows one. The cache takes a whole SM's shared memory if most groups then
// fit. Otherwise two blocks take half each, because the single slot of a frequent group cannot
// keep up with more threads.
BlockShape block_shape_for(const AtomicArgs &args, const gr_cuda_card &card, bool may_be_large,
                           uint64_t depth, uint64_t sum_bytes)
{
    uint64_t all_bytes = args.groups * args.rows.cols * sum_bytes / args.tiles;
    if (depth < tuning::kAtomicsManyThreadsDepth)
        return {kFewThreads, GR_CUDA_DEFAULT_SHARED};
    if (depth < tuning::kAtomicsLargeCacheDepth || !may_be_large || is_sparse(args) ||
        all_bytes <= tuning::kAtomicsTinyOutputBytes || all_bytes > tuning::cached_bytes(card))
        return {kManyThreads, GR_CUDA_DEFAULT_SHARED};
    if (all_bytes <= tuning::kAtomicsMaxWindows * GR_CUDA_MAX_SHARED)
        return {kMaxThreads, GR_CUDA_MAX_SHARED};
    return {kManyThreads, GR_CUDA_MAX_SHARED / 2 - 1024};
}

// Adds the launches that clear the sums and add to them. A thread adds V columns at a time.
template <class A, int V, Variant kVariant>
void launch_atomics(Builder &builder, AtomicArgs args)
{
    // The number of entries that a thread has in flight, in a short job and in a long one.
    constexpr int kFew = 2, kMany = V == 1 ? 8 : 4;
    const gr_cuda_card &card = builder.card();
    uint64_t resident_threads = uint64_t{card.sm_count} * tuning::kAtomicsThreadsPerSm;

    uint64_t packs = max<uint64_t>(1, args.rows.cols / V);
    args.tiles = uint32_t(divide_up(packs, kWarp));
    args.lanes = unsigned(divide_up(packs, args.tiles));
    // A short job runs without a cache.
    bool is_short =
        args.entries <= (args.groups <= tuning::kFewGroups ? tuning::kAtomicsShortEntriesFewGroups
                                                           : tuning::kAtomicsShortEntries);
    uint64_t depth = is_short ? 0 : args.entries * packs / resident_threads;
    bool is_long = depth >= tuning::kAtomicsLongDepth;
    auto [threads, cache_bytes] = block_shape_for(
        args, card, kVariant == Variant::kPlain && has_large_shared(card), depth, sizeof(A));
    lay_out_threads(args, threads);
    args.reach = args.block_step = args.round_step = (is_long ? kMany : kFew) * args.stride;
    uint64_t blocks = is_long ? lay_out_blocks(args, resident_threads / threads)
                              : divide_up(args.entries, args.block_step);

    auto kernel = atomic_kernel<A, V, kFew, kVariant, false>;
    if (!is_short) {
        kernel = is_long ? atomic_kernel<A, V, kMany, kVariant, true>
                         : atomic_kernel<A, V, kFew, kVariant, true>;
        args.cache = CacheShape::of(args.groups, V * sizeof(A) * args.lanes, args.block_step,
                                    args.stride, cache_bytes);
    }
    uint64_t cost = args.rows.cost(args.entries) + args.index.cost(args.entries) +
                    args.entries * max<uint64_t>(64, 2 * sizeof(A) * args.rows.cols);
    uint64_t passes =
        kVariant == Variant::kPlain && is_long ? passes_for(args, card, sizeof(A)) : 1;
    if (passes > 1) {
        kernel = atomic_kernel<A, V, kMany, Variant::kInPasses, true>;
        args.pass_blocks = uint32_t(blocks);
        args.pass_groups = uint32_t(divide_up(args.groups, passes));
        blocks *= passes;
        cost *= passes;
    }
    if (kVariant != Variant::kRest)
        builder.clear(args.sums, args.groups * args.rows.cols * sizeof(A), false,
                      min<unsigned>(args.cache.bytes, GR_CUDA_DEFAULT_SHARED));
    builder.launch(kernel, {blocks * args.tiles, threads, cost, args.cache.bytes}, args);
}

template <class A, int V>
void sum_as(Builder &builder, AtomicArgs args)
{
    Rows &rows = args.rows;
    rows.packed = rows.x && rows.x.allows_packs(V);
    bool has_plain_type = std::is_integral_v<A> || rows.x.dtype == kDtypeOf<A>;
    if (has_plain_type && rows.packed && !rows.gather && !rows.weights)
        launch_atomics<A, V, Variant::kPlain>(builder, args);
    else
        launch_atomics<A, V, Variant::kAny>(builder, args);
}

AtomicArgs args_of(const AnyOrderSum &sum)
{
    const Job &job = sum.job;
    AtomicArgs args{rows_of(job),   job.values(GR_INDEX),   sum.sums,
                    job.index.rows, uint32_t(job.out.rows), sum.index_fault};
    args.packed_sums = reinterpret_cast<uintptr_t>(sum.sums) % 16 == 0;
    return args;
}

} // namespace

void sum_by_atomics(Builder &builder, const AnyOrderSum &sum)
{
    sum_by_atomics_unless(builder, sum, {});
}

void sum_by_atomics_unless(Builder &builder, const AnyOrderSum &sum, SampleChoice choice)
{
    AtomicArgs args = args_of(sum);
    args.choice = choice;
    with_arithmetic(sum.job.out.dtype, [&](auto zero) {
        using A = decltype(zero);
        if constexpr (std::is_same_v<A, float>)
            if (args.rows.cols % 4 == 0 && args.rows.head_cols % 4 == 0)
                return sum_as<A, 4>(builder, args);
        sum_as<A, 1>(builder, args);
    });
}

void add_rest_by_atomics(Builder &builder, const AnyOrderSum &sum, const Values &index)
{
    AtomicArgs args = args_of(sum);
    args.index = index;
    args.index_fault = 0;
    launch_atomics<float, 4, Variant::kRest>(builder, args);
}

} // namespace gr
