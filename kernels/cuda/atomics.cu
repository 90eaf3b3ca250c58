// A scatter sum by atomics.
//
// Atomics on one address run one at a time, so entries are merged first: neighbours of one group in
// registers, and then, in a block whose sample of the index shows repeats, frequent groups in a
// cache in shared memory. The first group to reach a slot of the cache keeps it, and a frequent
// group is likely to be first.
#include "kernels/cuda/fold.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr uint32_t kNoGroup = UINT32_MAX;

struct AtomicArgs {
    Rows rows; // without x, every value is 1
    Values index;
    void *sums;
    uint64_t entries;
    uint32_t groups, index_fault;
    uint32_t low, span; // the groups that this launch adds to
    unsigned log_lanes;
    uint32_t tiles;
    uint32_t rounds;     // batches for each thread
    unsigned log_slots;  // of the cache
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
                                   uint32_t group, uint32_t column, const A (&v)[V])
{
    A *sums = static_cast<A *>(args.sums) + column + uint64_t{group} * uint32_t(args.rows.cols);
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

// Where lanes `lanes` apart often hold the same group, sums each such run into its last lane, and
// takes the group from the others.
template <class A, int V>
__device__ inline void merge_across_lanes(uint32_t &group, A (&v)[V], unsigned lanes)
{
    bool continues = from_below(group, lanes) == group && lane_number() >= lanes;
    unsigned heads = __ballot_sync(kAllLanes, !continues || group == kNoGroup);
    if (__popc(heads) > kWarp / 2)
        return;
    unsigned head = (31 - __clz(heads & kAllLanes >> (31 - lane_number()))) & -lanes;
#pragma unroll 1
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
    const AtomicArgs &args;

    __device__ unsigned cells() const { return 1U << (args.log_slots + args.log_lanes); }
    __device__ unsigned lane() const { return threadIdx.x & ((1U << args.log_lanes) - 1); }
    __device__ uint32_t *tags() const { return reinterpret_cast<uint32_t *>(sums + V * cells()); }

    // Every warp holds a sample from all over the block's entries. The cache pays if enough lanes
    // see their group again.
    __device__ bool open(uint32_t sample)
    {
        constexpr int kLeastRepeats = 3;
        constexpr unsigned kFar = 0xffffff00; // nearer lanes may just share a short run
        bool repeats =
            (__match_any_sync(kAllLanes, sample) >> lane_number() & kFar) && sample != kNoGroup;
        if ((args.hashed || args.rounds * kThreads < args.groups << args.log_lanes) &&
            __syncthreads_count(repeats) < kLeastRepeats)
            return false;
#pragma unroll 4
        for (unsigned i = threadIdx.x; i < V * cells(); i += kThreads)
            sums[i] = 0;
#pragma unroll 4
        for (unsigned i = threadIdx.x; args.hashed && i < 1U << args.log_slots; i += kThreads)
            tags()[i] = kNoGroup;
        __syncthreads();
        return true;
    }

    // False if the group's slot belongs to another.
    __device__ bool add(uint32_t group, const A (&v)[V])
    {
        unsigned copy = threadIdx.x >> args.log_lanes & ((1U << args.log_copies) - 1);
        unsigned slot = args.hashed ? group * 0x9e3779b1U >> (32 - args.log_slots)
                                    : group << args.log_copies | copy;
        if (args.hashed) {
            uint32_t tag = atomicCAS(&tags()[slot], kNoGroup, group);
            if (tag != kNoGroup && tag != group)
                return false;
        }
#pragma unroll
        for (int j = 0; j < V; j++)
            add_in_shared(&sums[j * cells() + (slot << args.log_lanes | lane())], v[j]);
        return true;
    }

    __device__ void flush(const Frame &frame, uint32_t column)
    {
        __syncthreads();
        unsigned rows = args.hashed ? 1U << args.log_slots : args.groups;
        unsigned copies = 1U << args.log_copies;
        for (unsigned row = threadIdx.x >> args.log_lanes; row < rows;
             row += kThreads >> args.log_lanes) {
            A v[V] = {};
#pragma unroll 4
            for (unsigned turn = 0; turn < copies; turn++) {
                unsigned slot = row * copies + ((row + turn) & (copies - 1));
#pragma unroll
                for (int j = 0; j < V; j++)
                    v[j] = plus(v[j], sums[j * cells() + (slot << args.log_lanes | lane())]);
            }
            bool any = false;
#pragma unroll
            for (int j = 0; j < V; j++)
                any |= v[j] != 0;
            if (any)
                add_to_sums(frame, args, args.hashed ? tags()[row] : row, column, v);
        }
    }
};

// A thread's entries: `first`, and those `stride` apart from it.
template <class A, int V, int U>
struct Batch {
    uint32_t group[U];
    A v[U][V] = {};
    unsigned bad = 0;  // a bit for each bad index
    bool idle = false; // the whole warp has nothing to add

    // Calls `meanwhile` once the loads are under way.
    template <class Index, class Meanwhile>
    __device__ __forceinline__ void read_index(const AtomicArgs &args, uint64_t first,
                                               unsigned stride, int left, Meanwhile meanwhile)
    {
        const Index *index = static_cast<const Index *>(args.index.data) + first;
        std::make_unsigned_t<Index> raw[U];
#pragma unroll
        for (int u = 0; u < U; u++)
            raw[u] = load_if<Index, 1, true>(int(u * stride) < left, index + u * stride).at[0];
        meanwhile();
#pragma unroll
        for (int u = 0; u < U; u++) {
            bool present = int(u * stride) < left;
            bad |= unsigned{present && raw[u] >= args.groups} << u;
            group[u] = present && raw[u] - args.low < args.span ? uint32_t(raw[u]) : kNoGroup;
        }
    }

    template <class Wanted>
    __device__ __forceinline__ void read_plain(const AtomicArgs &args, uint64_t first,
                                               unsigned stride, uint32_t column, Wanted wanted)
    {
        const A *x = static_cast<const A *>(args.rows.x.data) + first * args.rows.cols + column;
#pragma unroll
        for (int u = 0; u < U; u++, x += stride * args.rows.cols) {
            Pack<A, V> pack = load_if<A, V, true>(wanted(u) && column < uint32_t(args.rows.cols), x);
#pragma unroll
            for (int j = 0; j < V; j++)
                v[u][j] = pack.at[j];
        }
    }

    __device__ __forceinline__ void read_any(const AtomicArgs &args, uint64_t first, unsigned stride,
                                             int left, uint32_t column, Suspect &bad_gather)
    {
        uint64_t entry[U];
        unsigned live = 0;
#pragma unroll
        for (int u = 0; u < U; u++) {
            entry[u] = first + u * stride;
            live |= unsigned{int(u * stride) < left} << u;
            v[u][0] = 1;
        }
        if (args.rows.x)
            load_entries<Sum<A>>(args.rows, entry, column, live, bad_gather, v);
#pragma unroll
        for (int u = 0; u < U; u++)
            if (!(live >> u & 1))
                group[u] = kNoGroup;
    }

    // `left` counts the block's entries from `first`. Where a launch adds only to some groups, the
    // rows wait for the index, so as not to be read in vain.
    template <bool kPlain>
    __device__ __forceinline__ void read(const AtomicArgs &args, uint64_t first, unsigned stride,
                                         int left, uint32_t column, Suspect &bad_gather)
    {
        bool partial = args.span != args.groups;
        auto read_present = [&] {
            if (kPlain && !partial)
                read_plain(args, first, stride, column, [&](int u) { return int(u * stride) < left; });
        };
        if (args.index.dtype == GPUREDUCE_I32)
            read_index<int32_t>(args, first, stride, left, read_present);
        else
            read_index<int64_t>(args, first, stride, left, read_present);
        if (!kPlain) {
            read_any(args, first, stride, left, column, bad_gather);
        } else if (partial) {
            bool any = false;
#pragma unroll
            for (int u = 0; u < U; u++)
                any |= group[u] != kNoGroup;
            idle = !__any_sync(kAllLanes, any);
            if (!idle)
                read_plain(args, first, stride, column, [&](int u) { return group[u] != kNoGroup; });
        }
    }
};

// Always follows Builder::clear(), so it loads its first batch before it awaits that. `kPlain`
// promises an x of type A that allows packs, without gather or weights.
template <class A, int V, int U, bool kPlain, bool kCached>
__global__ void __launch_bounds__(kThreads, kPlain ? 4 : 2)
    atomic_kernel(Frame frame, const __grid_constant__ AtomicArgs args)
{
    extern __shared__ uint4 shared[];
    admit_next();
    if (!gate_is_open(frame))
        return await_previous();
    unsigned lanes = 1U << args.log_lanes;
    unsigned stride = kThreads >> args.log_lanes;
    uint32_t item = block_number(frame);
    uint32_t tile = 0;
    if (args.tiles > 1) {
        tile = item % args.tiles;
        item /= args.tiles;
    }
    uint32_t column = (tile * lanes + (threadIdx.x & (lanes - 1))) * V;
    bool in_row = column < uint32_t(args.rows.cols);
    uint32_t stretch = (kCached ? args.rounds : 1) * U * stride;
    uint64_t begin = uint64_t{item} * stretch;
    auto count = uint32_t(least<uint64_t>(stretch, args.entries - begin));

    Cache<A, V> cache{reinterpret_cast<A *>(shared), args};
    bool caching = false;
    uint32_t sample = kNoGroup;
    if (kCached) {
        uint32_t at = lane_number() * (stretch / kWarp) + threadIdx.x / kWarp * (stretch / kThreads + 1);
        if (at < count)
            sample = uint32_t(load_one<int64_t>(args.index, begin + at));
    }

    uint32_t first_bad = UINT32_MAX;
    Suspect bad_gather;
#pragma unroll 1
    for (uint32_t done = 0; done == 0 || (kCached && done < count); done += U * stride) {
        uint32_t own = done + (threadIdx.x >> args.log_lanes);
        Batch<A, V, U> batch;
        batch.template read<kPlain>(args, begin + own, stride, int(count - own), column, bad_gather);
        if (batch.bad)
            first_bad = least(first_bad, own + (__ffs(batch.bad) - 1) * stride);
        if (done == 0) {
            caching = kCached && cache.open(sample);
            await_previous();
        }
        if (batch.idle)
            continue;
        auto &group = batch.group;
        auto &v = batch.v;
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
            if (group[u] != kNoGroup && in_row && !(caching && cache.add(group[u], v[u])))
                add_to_sums(frame, args, group[u], column, v[u]);
        }
    }
    if (caching)
        cache.flush(frame, column);
    if (first_bad != UINT32_MAX && args.index_fault)
        report(frame, args.index_fault, begin + first_bad,
               load_one<int64_t>(args.index, begin + first_bad), args.groups);
    if (!kPlain)
        bad_gather.report_as(frame, args.rows.gather_fault, args.rows.x_rows);
}

// The constants were measured on an H200.
template <class A, int V, bool kPlain>
void launch_atomics(Builder &builder, AtomicArgs args)
{
    constexpr int U = V == 1 ? 8 : 4;
    const uint64_t kCacheBytes = knob("K_CACHE", 16384);
    const uint64_t kMostBrief = knob("K_BRIEF", 20000); // entries; sampling would add a third
    const uint64_t kWave = knob("K_ABLOCKS", 528), kMostRounds = knob("K_MROUNDS", 256);

    uint64_t packs = most<uint64_t>(1, args.rows.cols / V);
    args.log_lanes = least(log2_up(packs), 5U);
    args.tiles = uint32_t(divide_up(packs, kWarp));
    uint64_t stride = kThreads >> args.log_lanes;
    uint64_t steps = divide_up(args.entries, stride);
    uint64_t cost = args.rows.cost(args.entries) + args.index.cost(args.entries) +
                    args.entries * most<uint64_t>(64, 2 * sizeof(A) * args.rows.cols);

    if (args.entries <= kMostBrief && steps * args.tiles <= 2048) {
        long u = knob("K_AU", steps * args.tiles <= 256 ? 1 : 2);
        if (u == 1)
            builder.launch(atomic_kernel<A, V, 1, kPlain, false>,
                           {steps * args.tiles, kThreads, cost}, args);
        else if (u == 2)
            builder.launch(atomic_kernel<A, V, 2, kPlain, false>,
                           {divide_up(steps, 2) * args.tiles, kThreads, cost}, args);
        else if constexpr (kPlain && V == 4) {
            if (u == 4)
            builder.launch(atomic_kernel<A, V, 4, kPlain, false>,
                           {divide_up(steps, 4) * args.tiles, kThreads, cost}, args);
            else
            builder.launch(atomic_kernel<A, V, 8, kPlain, false>,
                           {divide_up(steps, 8) * args.tiles, kThreads, cost}, args);
        }
        return;
    }
    uint64_t batches = divide_up(steps, U);
    uint64_t waves = divide_up(batches * args.tiles, kWave * kMostRounds);
    args.rounds = uint32_t(divide_up(batches, most<uint64_t>(1, waves * kWave / args.tiles)));
    unsigned slot_bytes = V * sizeof(A) << args.log_lanes;
    args.log_slots = log2_up(kCacheBytes / slot_bytes);
    args.hashed = log2_up(args.groups) > args.log_slots;
    if (!args.hashed) {
        args.log_copies = least(args.log_slots - log2_up(args.groups), least(log2_up(stride), 5U));
        args.log_slots = log2_up(args.groups) + args.log_copies;
    }
    builder.launch(atomic_kernel<A, V, U, kPlain, true>,
                   {divide_up(batches, args.rounds) * args.tiles, kThreads, cost,
                    unsigned(slot_bytes + sizeof(uint32_t)) << args.log_slots},
                   args);
}

// An atomic that misses the L2 cache is three times slower. So an output a few times that size is
// summed a part at a time, at the price of reading the index for each.
unsigned passes_for(const AtomicArgs &args, uint64_t bytes)
{
    const uint64_t kPartBytes = knob("K_PART", 24) << 20, kMostPasses = knob("K_PASSES", 6);
    uint64_t passes = divide_up(bytes, kPartBytes);
    bool pays = passes <= kMostPasses && args.entries >= 2 * uint64_t{args.groups} &&
                !args.rows.x.on_host && !args.index.on_host;
    return pays ? unsigned(most<uint64_t>(1, passes)) : 1;
}

template <class A, int V>
void sum_as(Builder &builder, AtomicArgs args)
{
    const Rows &rows = args.rows;
    args.rows.packed = rows.x && rows.x.allows_packs(V);
    bool plain = rows.x.dtype == kDtypeOf<A> && rows.packed && !rows.gather && !rows.weights;
    uint64_t row_bytes = rows.cols * sizeof(A);
    unsigned passes = plain ? passes_for(args, args.groups * row_bytes) : 1;
    for (unsigned pass = 0; pass < passes; pass++) {
        args.low = uint32_t(uint64_t{args.groups} * pass / passes);
        args.span = uint32_t(uint64_t{args.groups} * (pass + 1) / passes) - args.low;
        builder.clear(static_cast<char *>(args.sums) + args.low * row_bytes, args.span * row_bytes);
        if (plain)
            launch_atomics<A, V, true>(builder, args);
        else
            launch_atomics<A, V, false>(builder, args);
    }
}

} // namespace

bool allows_atomics(const Job &job)
{
    return job.op == GPUREDUCE_SUM && job.index.dtype != GPUREDUCE_PLAN &&
           (gr_dtype_is_integer(job.out.dtype) || !job.has(GPUREDUCE_DETERMINISTIC)) &&
           most(job.out.rows, job.out.cols) < INT32_MAX;
}

void sum_atomically(Builder &builder, const Job &job, uint32_t index_fault)
{
    Sink sink =
        open_sink(builder, job, gr_dtype_size(job.out.dtype) == 2 || job.values(GR_OUT).on_host);
    AtomicArgs args{rows_of(job),   job.values(GR_INDEX),   sink.indirect ? sink.raw : sink.out.data,
                    job.index.rows, uint32_t(job.out.rows), index_fault};
    args.packed_sums = reinterpret_cast<uintptr_t>(args.sums) % 16 == 0;
    with_arithmetic(job.out.dtype, [&](auto zero) {
        using A = decltype(zero);
        if constexpr (std::is_same_v<A, float>)
            if (job.x.cols % 4 == 0)
                return sum_as<A, 4>(builder, args);
        sum_as<A, 1>(builder, args);
    });
    close_sink(builder, job, sink);
}

} // namespace gr
