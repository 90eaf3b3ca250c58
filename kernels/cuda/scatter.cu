// `scatter`: by atomics where a sum may run in any order and that is faster, and otherwise by
// sorting the index and folding its groups.
//
// Atomics on one address run one at a time, so the atomic kernel merges first: neighbouring entries
// of one group in registers, then groups that keep coming in a cache in shared memory. The first
// group to reach a slot of the cache keeps it, and a frequent group is likely to be first. That
// adapts to any skew without looking at the index beforehand.
#include "kernels/cuda/fold.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr uint64_t kNoGroup = UINT64_MAX;
constexpr uint32_t kFreeSlot = UINT32_MAX;

struct AtomicArgs {
    Rows rows; // without x, every value is 1
    Values index;
    void *sums;
    uint64_t entries, groups;
    uint32_t index_fault;
    unsigned log_lanes;
    uint32_t tiles;
    uint32_t rounds;     // batches for each thread
    unsigned log_slots;  // 0: no cache
    unsigned log_copies; // slots for each group, where all groups fit
    bool hashed;         // they do not
    bool packed_sums;
};

template <class A>
__device__ inline void add_in_shared(A *sum, A value)
{
    if constexpr (std::is_integral_v<A>)
        atomicAdd(reinterpret_cast<unsigned long long *>(sum), value);
    else
        atomicAdd(sum, value);
}

// In a kernel that has a fence anywhere, atomicAdd() becomes an instruction that waits for a reply,
// and runs at 70% of the rate of `red` (H200).
template <class A, int V>
__device__ inline void add_to_sums([[maybe_unused]] const Frame &frame, const AtomicArgs &args,
                                   uint64_t group, uint64_t column, const A (&v)[V])
{
    A *sums = static_cast<A *>(args.sums) + group * args.rows.cols + column;
#if __CUDA_ARCH__ >= 900
    if constexpr (std::is_same_v<A, float> && V == 4)
        if (args.packed_sums && !(frame.portable & 1)) {
            asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(sums), "f"(v[0]),
                         "f"(v[1]), "f"(v[2]), "f"(v[3]));
            return;
        }
#endif
#pragma unroll
    for (int j = 0; j < V; j++) {
        if constexpr (std::is_same_v<A, float>)
            asm volatile("red.global.add.f32 [%0], %1;" ::"l"(sums + j), "f"(v[j]));
        else if constexpr (std::is_same_v<A, double>)
            asm volatile("red.global.add.f64 [%0], %1;" ::"l"(sums + j), "d"(v[j]));
        else
            asm volatile("red.global.add.u64 [%0], %1;" ::"l"(sums + j), "l"(v[j]));
    }
}

// Where lanes `lanes` apart hold the same group, sums each such run into its last lane, and takes
// the group from the others.
template <class A, int V>
__device__ inline void merge_across_lanes(uint64_t &group, A (&v)[V], unsigned lanes)
{
    bool continues = from_below(group, lanes) == group && lane_number() >= lanes;
    unsigned heads = __ballot_sync(kAllLanes, !continues);
    if (heads == kAllLanes)
        return;
    unsigned head = (31 - __clz(heads << (31 - lane_number()) >> (31 - lane_number()))) & -lanes;
    for (unsigned step = lanes; step < kWarp; step *= 2)
#pragma unroll
        for (int j = 0; j < V; j++) {
            A earlier = from_below(v[j], step);
            if (lane_number() >= head + step)
                v[j] = plus(v[j], earlier);
        }
    if (lane_number() + lanes < kWarp && !(heads >> (lane_number() + lanes) & 1))
        group = kNoGroup;
}

template <class A, int V>
struct Cache {
    A *sums; // [j][slot][lane], which spreads a warp over the banks
    uint32_t *tags;
    const AtomicArgs &args;

    __device__ unsigned cells() const { return 1U << (args.log_slots + args.log_lanes); }

    __device__ Cache(void *shared, const AtomicArgs &atomic_args)
        : sums(static_cast<A *>(shared)), args(atomic_args)
    {
        tags = reinterpret_cast<uint32_t *>(sums + V * cells());
        for (unsigned i = threadIdx.x; i < V * cells(); i += kThreads)
            sums[i] = 0;
        for (unsigned i = threadIdx.x; i < 1U << args.log_slots; i += kThreads)
            tags[i] = kFreeSlot;
        __syncthreads();
    }

    // False if the group's slot belongs to another.
    __device__ bool add(uint32_t group, const A (&v)[V])
    {
        unsigned copy = threadIdx.x >> args.log_lanes & ((1U << args.log_copies) - 1);
        unsigned slot = args.hashed ? group * 0x9e3779b1U >> (32 - args.log_slots)
                                    : group << args.log_copies | copy;
        if (args.hashed) {
            uint32_t tag = atomicCAS(&tags[slot], kFreeSlot, group);
            if (tag != kFreeSlot && tag != group)
                return false;
        }
        unsigned cell = slot << args.log_lanes | (threadIdx.x & ((1U << args.log_lanes) - 1));
#pragma unroll
        for (int j = 0; j < V; j++)
            add_in_shared(&sums[j * cells() + cell], v[j]);
        return true;
    }

    __device__ void flush(const Frame &frame, uint64_t column)
    {
        __syncthreads();
        unsigned lane = threadIdx.x & ((1U << args.log_lanes) - 1);
        unsigned rows = args.hashed ? 1U << args.log_slots : unsigned(args.groups);
        for (unsigned row = threadIdx.x >> args.log_lanes; row < rows;
             row += kThreads >> args.log_lanes) {
            A v[V] = {};
            bool any = false;
#pragma unroll
            for (int j = 0; j < V; j++) {
                for (unsigned copy = 0; copy < 1U << args.log_copies; copy++)
                    v[j] = plus(v[j], sums[j * cells() +
                                           ((row << args.log_copies | copy) << args.log_lanes | lane)]);
                any |= v[j] != 0;
            }
            if (any)
                add_to_sums(frame, args, args.hashed ? tags[row] : row, column, v);
        }
    }
};

struct NoCache {
    __device__ NoCache(void *, const AtomicArgs &) {}
    template <class Pack>
    __device__ bool add(uint32_t, const Pack &)
    {
        return false;
    }
    __device__ void flush(const Frame &, uint64_t) {}
};

// Always follows Builder::clear(), so it loads its first batch before it awaits that.
template <class A, int V, int U, bool kCached>
__global__ void __launch_bounds__(kThreads)
    atomic_kernel(Frame frame, const __grid_constant__ AtomicArgs args)
{
    extern __shared__ uint4 shared[];
    if (!(frame.portable & 4))
        admit_next();
    if (!gate_is_open(frame))
        return await_previous();
    std::conditional_t<kCached, Cache<A, V>, NoCache> cache(shared, args);
    unsigned lanes = 1U << args.log_lanes;
    unsigned stride = kThreads >> args.log_lanes;
    uint32_t item = block_number(frame);
    uint32_t tile = 0;
    if (args.tiles > 1) {
        tile = item % args.tiles;
        item /= args.tiles;
    }
    uint64_t column = (uint64_t{tile} * lanes + (threadIdx.x & (lanes - 1))) * V;
    uint64_t first = uint64_t{item} * args.rounds * U * stride + (threadIdx.x >> args.log_lanes);

    Suspect bad_index;
    Suspect bad_gather;
    for (uint32_t round = 0; round < (kCached ? args.rounds : 1); round++, first += U * stride) {
        uint64_t entry[U];
        unsigned live = 0;
#pragma unroll
        for (int u = 0; u < U; u++) {
            entry[u] = first + u * stride;
            live |= unsigned{entry[u] < args.entries} << u;
        }
        unsigned present = live;
        int64_t index[U];
        A v[U][V];
        load_each(
            args.index, [&](int u) { return entry[u]; }, [&](int u) { return present >> u & 1; },
            index);
        if (args.rows.x)
            load_entries<Sum<A>>(args.rows, entry, column, live, bad_gather, v);

        uint64_t group[U];
#pragma unroll
        for (int u = 0; u < U; u++) {
            bool valid = (present >> u & 1) && bad_index.admits(index[u], args.groups, entry[u]);
            group[u] = valid && (live >> u & 1) ? index[u] : kNoGroup;
            if (!args.rows.x)
                v[u][0] = 1;
        }
        if (round == 0)
            await_previous();
#pragma unroll
        for (int u = 0; u < U; u++) {
            if (u + 1 < U && group[u] == group[u + 1]) {
#pragma unroll
                for (int j = 0; j < V; j++)
                    v[u + 1][j] = plus(v[u + 1][j], v[u][j]);
                group[u] = kNoGroup;
            }
            if (lanes < kWarp)
                merge_across_lanes(group[u], v[u], lanes);
            if (group[u] != kNoGroup && column < args.rows.cols &&
                !cache.add(uint32_t(group[u]), v[u]))
                add_to_sums(frame, args, group[u], column, v[u]);
        }
    }
    cache.flush(frame, column);
    bad_index.report_as(frame, args.index_fault, args.groups);
    bad_gather.report_as(frame, args.rows.gather_fault, args.rows.x_rows);
}

// The constants were measured on an H100.
template <class A, int V>
void add_atomically(Builder &builder, AtomicArgs args)
{
    constexpr int U = V == 1 ? 8 : 4;
    const uint64_t kCacheBytes = knob("K_CACHE", 16384);
    const uint64_t kLeastCachedRounds = knob("K_CROUNDS", 2);
    const uint64_t kBlocks = knob("K_ABLOCKS", 1056);

    uint64_t packs = most<uint64_t>(1, args.rows.cols / V);
    uint64_t tiles = divide_up(packs, kWarp);
    args.log_lanes = least(log2_up(packs), 5U);
    args.tiles = uint32_t(tiles);
    args.rows.packed = args.rows.x && args.rows.x.allows_packs(V);
    args.packed_sums = reinterpret_cast<uintptr_t>(args.sums) % 16 == 0;
    uint64_t stride = kThreads >> args.log_lanes;
    uint64_t batches = divide_up(args.entries, stride * U);
    uint64_t cost = args.rows.cost(args.entries) + args.index.cost(args.entries) +
                    args.entries * most<uint64_t>(128, 2 * sizeof(A) * args.rows.cols);

    uint64_t rounds = least<uint64_t>(divide_up(batches * tiles, kBlocks), knob("K_MROUNDS", 64));
    if (rounds < kLeastCachedRounds || args.groups >= kFreeSlot) {
        args.rounds = 1;
        if (knob("K_AU", batches * tiles < 128 ? 1 : 0) == 1)
            builder.launch(atomic_kernel<A, V, 1, false>,
                           {divide_up(args.entries, stride) * tiles, kThreads, cost}, args);
        else if (knob("K_AU", 0) == 2)
            builder.launch(atomic_kernel<A, V, 2, false>,
                           {divide_up(args.entries, stride * 2) * tiles, kThreads, cost}, args);
        else
            builder.launch(atomic_kernel<A, V, U, false>, {batches * tiles, kThreads, cost}, args);
        return;
    }
    unsigned slot_bytes = V * sizeof(A) << args.log_lanes;
    args.rounds = uint32_t(rounds);
    args.log_slots = log2_up(kCacheBytes / slot_bytes);
    args.hashed = log2_up(args.groups) > args.log_slots;
    if (!args.hashed) {
        args.log_copies = least(args.log_slots - log2_up(args.groups), least(log2_up(stride), 5U));
        args.log_slots = log2_up(args.groups) + args.log_copies;
    }
    builder.launch(atomic_kernel<A, V, U, true>,
                   {divide_up(batches, rounds) * tiles, kThreads, cost,
                    unsigned(slot_bytes + sizeof(uint32_t)) << args.log_slots},
                   args);
}

// Sorting costs about as much as moving 100 bytes for each entry, and then reads rows at the speed
// of memory, where atomics reach a third of it (H100).
bool prefers_atomics(const Job &job)
{
    if (job.op != GPUREDUCE_SUM || job.index.dtype == GPUREDUCE_PLAN)
        return false;
    if (job.has(GPUREDUCE_DETERMINISTIC) && !gr_dtype_is_integer(job.out.dtype))
        return false;
    if (knob("K_STRATEGY", 0))
        return knob("K_STRATEGY", 0) == 1;
    uint64_t entries = job.index.rows;
    return job.values(GR_X).on_host || job.x.cols < 48 || entries * job.x.cols < (1 << 25) ||
           entries < 2 * job.out.rows;
}

} // namespace

void scatter(Builder &builder, const Job &job, uint32_t index_fault)
{
    if (suits_owned_rows(job))
        return sum_owned_rows(builder, job, index_fault);
    if (!prefers_atomics(job)) {
        Sink sink = open_sink(builder, job);
        fold_groups(builder, rows_of(job), sorted_groups(builder, job, index_fault), sink);
        return close_sink(builder, job, sink);
    }
    Sink sink = open_sink(builder, job,
                          gr_dtype_size(job.out.dtype) == 2 || job.values(GR_OUT).on_host);
    AtomicArgs args{rows_of(job),   job.values(GR_INDEX), sink.indirect ? sink.raw : sink.out.data,
                    job.index.rows, job.out.rows,         index_fault};
    with_arithmetic(job.out.dtype, [&](auto zero) {
        using A = decltype(zero);
        builder.clear(args.sums, gr_array_elements(&job.out) * sizeof(A));
        if constexpr (std::is_same_v<A, float>)
            if (job.x.cols % 4 == 0)
                return add_atomically<A, 4>(builder, args);
        add_atomically<A, 1>(builder, args);
    });
    close_sink(builder, job, sink);
}

void compile_scatter(Builder &builder, const Job &job)
{
    scatter(builder, job, job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX));
}

} // namespace gr
