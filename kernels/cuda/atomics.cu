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
    unsigned lanes, stride; // threads across a row, and rows across a block
    unsigned column_lanes;  // bits `lanes` apart, from the top one down
    uint32_t tiles;
    uint32_t rounds;     // batches for each thread
    unsigned slots;      // of the cache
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
        if (args.packed_sums && !frame.portable) {
            asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(sums), "f"(v[0]),
                         "f"(v[1]), "f"(v[2]), "f"(v[3]));
            return;
        }
#endif
#pragma unroll
    for (int j = 0; j < V; j++) {
        if constexpr (std::is_same_v<A, float>)
            // NOLINTNEXTLINE(bugprone-branch-clone): the check does not read asm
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
__device__ inline void merge_across_lanes(const AtomicArgs &args, uint32_t &group, A (&v)[V])
{
    unsigned lanes = args.lanes;
    bool continues = from_below(group, lanes) == group && lane_number() >= lanes;
    unsigned heads = __ballot_sync(kAllLanes, !continues || group == kNoGroup);
    if (__popc(heads) > kWarp / 2)
        return;
    unsigned behind = __clz(heads << (31 - lane_number()) & args.column_lanes); // its run's head
#pragma unroll 1
    for (unsigned step = lanes; step < kWarp; step *= 2)
#pragma unroll
        for (int j = 0; j < V; j++) {
            A earlier = from_below(v[j], step);
            if (step <= behind)
                v[j] = plus(v[j], earlier);
        }
    if (lane_number() + lanes < kWarp && !(heads >> (lane_number() + lanes) & 1))
        group = kNoGroup;
}

template <class A, int V>
struct Cache {
    A *sums; // [j][slot][lane], which spreads a warp over the banks
    const AtomicArgs &args;

    unsigned row, lane; // the thread's, in its block

    __device__ unsigned cells() const { return args.slots * args.lanes; }
    __device__ uint32_t *tags() const { return reinterpret_cast<uint32_t *>(sums + V * cells()); }

    // Every warp holds a sample from all over the block's entries. The cache pays if enough lanes
    // see their group again.
    __device__ bool open(uint32_t sample, uint32_t stretch)
    {
        constexpr int kLeastRepeats = 3;
        constexpr unsigned kFar = 0xffffff00; // nearer lanes may just share a short run
        bool repeats =
            (__match_any_sync(kAllLanes, sample) >> lane_number() & kFar) && sample != kNoGroup;
        if ((args.hashed || stretch < 4 * args.groups) &&
            __syncthreads_count(repeats) < kLeastRepeats)
            return false;
#pragma unroll 4
        for (unsigned i = threadIdx.x; i < V * cells(); i += kThreads)
            sums[i] = 0;
#pragma unroll 4
        for (unsigned i = threadIdx.x; args.hashed && i < args.slots; i += kThreads)
            tags()[i] = kNoGroup;
        __syncthreads();
        return true;
    }

    // False if the group's slot belongs to another.
    __device__ bool add(uint32_t group, const A (&v)[V])
    {
        unsigned copy = row & ((1U << args.log_copies) - 1);
        unsigned slot = args.hashed ? __umulhi(group * 0x9e3779b1U, args.slots)
                                    : group << args.log_copies | copy;
        if (args.hashed) {
            uint32_t tag = atomicCAS(&tags()[slot], kNoGroup, group);
            if (tag != kNoGroup && tag != group)
                return false;
        }
#pragma unroll
        for (int j = 0; j < V; j++)
            add_in_shared(&sums[j * cells() + slot * args.lanes + lane], v[j]);
        return true;
    }

    __device__ void flush(const Frame &frame, uint32_t column)
    {
        __syncthreads();
        unsigned copies = 1U << args.log_copies;
        for (unsigned held = row; row < args.stride && held < args.slots >> args.log_copies;
             held += args.stride) {
            A v[V] = {};
#pragma unroll 4
            for (unsigned turn = 0; turn < copies; turn++) {
                unsigned slot = held * copies + ((held + turn) & (copies - 1));
#pragma unroll
                for (int j = 0; j < V; j++)
                    v[j] = plus(v[j], sums[j * cells() + slot * args.lanes + lane]);
            }
            bool any = false;
#pragma unroll
            for (int j = 0; j < V; j++)
                any |= v[j] != 0;
            if (any)
                add_to_sums(frame, args, args.hashed ? tags()[held] : held, column, v);
        }
    }
};

// A thread's entries: `first`, and those `stride` apart from it.
template <class A, int V, int U>
struct Batch {
    uint32_t group[U];
    A v[U][V] = {};
    unsigned bad = 0; // a bit for each bad index

    // Calls `meanwhile` once the loads are under way.
    template <class Index, class Meanwhile>
    __device__ __forceinline__ void read_index(const AtomicArgs &args, uint64_t first,
                                               unsigned stride, int left, Meanwhile meanwhile)
    {
        const Index *index = static_cast<const Index *>(args.index.data) + first;
        std::make_unsigned_t<Index> raw[U];
#pragma unroll
        for (int u = 0; u < U; u++)
            raw[u] = load_if<Index, 1>(int(u * stride) < left, index + u * stride).at[0];
        meanwhile();
#pragma unroll
        for (int u = 0; u < U; u++) {
            bool present = int(u * stride) < left;
            bad |= unsigned{present && raw[u] >= args.groups} << u;
            group[u] = present && raw[u] < args.groups ? uint32_t(raw[u]) : kNoGroup;
        }
    }

    __device__ __forceinline__ void read_plain(const AtomicArgs &args, uint64_t first,
                                               unsigned stride, int left, uint32_t column)
    {
        const A *x = static_cast<const A *>(args.rows.x.data) + first * args.rows.cols + column;
#pragma unroll
        for (int u = 0; u < U; u++, x += stride * args.rows.cols) {
            Pack<A, V> pack =
                load_if<A, V>(int(u * stride) < left && column < uint32_t(args.rows.cols), x);
#pragma unroll
            for (int j = 0; j < V; j++)
                v[u][j] = pack.at[j];
        }
    }

    __device__ __forceinline__ void read_any(const AtomicArgs &args, uint64_t first,
                                             unsigned stride, int left, uint32_t column,
                                             Suspect &bad_gather)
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

    // `left` counts the block's entries from `first`.
    template <bool kPlain>
    __device__ __forceinline__ void read(const AtomicArgs &args, uint64_t first, unsigned stride,
                                         int left, uint32_t column, Suspect &bad_gather)
    {
        auto read_rows = [&] {
            if (kPlain)
                read_plain(args, first, stride, left, column);
        };
        if (args.index.dtype == GPUREDUCE_I32)
            read_index<int32_t>(args, first, stride, left, read_rows);
        else
            read_index<int64_t>(args, first, stride, left, read_rows);
        if (!kPlain)
            read_any(args, first, stride, left, column, bad_gather);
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
    unsigned lanes = args.lanes;
    unsigned stride = args.stride;
    unsigned row = threadIdx.x / lanes; // `stride` for the threads left over, which idle
    unsigned lane = threadIdx.x % lanes;
    uint32_t item = block_number(frame);
    uint32_t tile = 0;
    if (args.tiles > 1) {
        tile = item % args.tiles;
        item /= args.tiles;
    }
    uint32_t column = (tile * lanes + lane) * V;
    bool in_row = column < uint32_t(args.rows.cols);
    uint32_t stretch = (kCached ? args.rounds : 1) * U * stride;
    uint64_t begin = uint64_t{item} * stretch;
    auto count = uint32_t(least<uint64_t>(stretch, args.entries - begin));

    Cache<A, V> cache{reinterpret_cast<A *>(shared), args, row, lane};
    bool caching = false;
    uint32_t sample = kNoGroup;
    if (kCached) {
        uint32_t at =
            lane_number() * (stretch / kWarp + 1) + threadIdx.x / kWarp * (stretch / kThreads + 1);
        if (at < count)
            sample = uint32_t(load_one<int64_t>(args.index, begin + at));
    }

    uint32_t first_bad = UINT32_MAX;
    Suspect bad_gather;
#pragma unroll 1
    for (uint32_t done = 0; done == 0 || (kCached && done < count); done += U * stride) {
        uint32_t own = done + row;
        Batch<A, V, U> batch;
        batch.template read<kPlain>(args, begin + own, stride, row < stride ? int(count - own) : 0,
                                    column, bad_gather);
        if (batch.bad)
            first_bad = least(first_bad, own + (__ffs(batch.bad) - 1) * stride);
        if (done == 0) {
            caching = kCached && cache.open(sample, stretch);
            await_previous();
        }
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
            if (lanes <= kWarp / 2)
                merge_across_lanes(args, group[u], v[u]);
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

// Sizes the cache, and returns its bytes. Where all groups fit they need no tags, and a few get
// several slots each, so that a warp's lanes do not wait for one another.
unsigned shape_cache(AtomicArgs &args, unsigned slot_bytes)
{
    constexpr uint64_t kUsualBytes = 16 << 10, kMostBytes = 48 << 10;
    uint64_t all_bytes = most(1U, args.groups) * uint64_t{slot_bytes};
    args.hashed = all_bytes > kMostBytes;
    if (args.hashed) {
        args.slots = kUsualBytes / slot_bytes;
        return args.slots * (slot_bytes + sizeof(uint32_t));
    }
    while (2U << args.log_copies <= least(args.stride, kWarp) &&
           all_bytes << (args.log_copies + 1) <= kUsualBytes)
        args.log_copies++;
    args.slots = args.groups << args.log_copies;
    return args.slots * slot_bytes;
}

// The constants were measured on an H200.
template <class A, int V, bool kPlain>
void launch_atomics(Builder &builder, AtomicArgs args)
{
    constexpr int kFew = 2, kMany = V == 1 ? 8 : 4; // entries that a thread has in flight
    // Up to so many entries, opening a cache costs more than it is likely to save: for a few
    // groups, and for any.
    constexpr uint64_t kBriefWithFew = 20000, kBrief = 1 << 17, kFewGroups = 256;
    constexpr uint64_t kWave = 528, kMostRounds = 256;

    uint64_t packs = most<uint64_t>(1, args.rows.cols / V);
    args.tiles = uint32_t(divide_up(packs, kWarp));
    args.lanes = unsigned(divide_up(packs, args.tiles));
    args.stride = kThreads / args.lanes;
    for (unsigned bit = 0; bit < kWarp; bit += args.lanes)
        args.column_lanes |= 0x80000000U >> bit;
    uint64_t steps = divide_up(args.entries, args.stride);
    Grid grid{divide_up(steps, kFew) * args.tiles, kThreads,
              args.rows.cost(args.entries) + args.index.cost(args.entries) +
                  args.entries * most<uint64_t>(64, 2 * sizeof(A) * args.rows.cols)};
    if (args.entries <= (args.groups <= kFewGroups ? kBriefWithFew : kBrief))
        return builder.launch(atomic_kernel<A, V, kFew, kPlain, false>, grid, args);

    grid.shared_bytes = shape_cache(args, V * sizeof(A) * args.lanes);
    args.rounds = 1;
    if (grid.blocks <= kWave)
        return builder.launch(atomic_kernel<A, V, kFew, kPlain, true>, grid, args);
    uint64_t batches = divide_up(steps, kMany);
    uint64_t waves = divide_up(batches * args.tiles, kWave * kMostRounds);
    args.rounds = uint32_t(divide_up(batches, most<uint64_t>(1, waves * kWave / args.tiles)));
    grid.blocks = divide_up(batches, args.rounds) * args.tiles;
    builder.launch(atomic_kernel<A, V, kMany, kPlain, true>, grid, args);
}

template <class A, int V>
void sum_as(Builder &builder, AtomicArgs args)
{
    Rows &rows = args.rows;
    rows.packed = rows.x && rows.x.allows_packs(V);
    builder.clear(args.sums, args.groups * rows.cols * sizeof(A));
    if (rows.x.dtype == kDtypeOf<A> && rows.packed && !rows.gather && !rows.weights)
        launch_atomics<A, V, true>(builder, args);
    else
        launch_atomics<A, V, false>(builder, args);
}

} // namespace

bool allows_atomics(const Job &job)
{
    return job.op == GPUREDUCE_SUM && job.index.dtype != GPUREDUCE_PLAN &&
           (gr_dtype_is_integer(job.out.dtype) || !job.has(GPUREDUCE_DETERMINISTIC)) &&
           most(job.out.rows, job.out.cols + 4 * kWarp) <= INT32_MAX;
}

void sum_atomically(Builder &builder, const Job &job, uint32_t index_fault)
{
    Sink sink =
        open_sink(builder, job, gr_dtype_size(job.out.dtype) == 2 || job.values(GR_OUT).on_host);
    AtomicArgs args{
        rows_of(job),   job.values(GR_INDEX),   sink.indirect ? sink.raw : sink.out.data,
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
