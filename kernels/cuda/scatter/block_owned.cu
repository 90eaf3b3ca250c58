// A small scatter sum in one launch, which needs no clearing and no atomics, and adds in a fixed
// order.
//
// A short index is cheap enough for every block to read all of it. Each block owns the groups whose
// low bits equal its number. It selects their entries and adds those rows up in shared memory,
// where each warp has its own sums. One extra block checks the index. A skewed index loads only a
// few blocks, so a sum that may run in any order is usually faster with atomics.
#include "kernels/cuda/scatter/block_owned.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/segment/output.cuh"
#include "kernels/cuda/segment/wide_rows.cuh"

namespace gr {
namespace {

// With fewer threads or fewer blocks, the kernel is a quarter slower (H200).
constexpr unsigned kThreads = 512, kLogBlocks = 7;
// In each round, a thread reads kPacks packs of kPackWidth index values.
constexpr int kPacks = 8, kPackWidth = 4;
constexpr int V = 2, kBatch = 16;
constexpr unsigned kTileColumns = V * kWarp;
// A warp has kInFlight rows in flight, and lists up to kListed entries at a time.
constexpr unsigned kInFlight = 20, kListed = 3 * kInFlight;
// A warp spills its sums after this many batches, which bounds their rounding error.
constexpr unsigned kChainedBatches = 320 / kInFlight;
constexpr uint64_t kMaxEntries = 32768, kMaxSumBytes = 44 << 10;

using Op = Sum<float>;
using Sums = Pack<float, V>;

struct OwnedArgs {
    Rows rows;
    Values index;
    Output output;
    uint32_t entries, groups, index_fault;
    unsigned log_owners, tiles;
    unsigned span; // The number of groups that each block owns.
    bool packed_index;
    // If not null, this is a copy of the first warp's rows, which the previous kernel may still be
    // writing.
    Sums *ahead;
};

// The first warp of a block reads the first kRun entries of every kPeriod.
constexpr unsigned kRun = kWarp * kPackWidth, kPeriod = kThreads * kPackWidth;

// Copies the first warp's rows from host memory, so that the bus is not idle while the index is
// staged and searched. This kernel starts alongside the copy of the index, and lets the next kernel
// start once that copy has ended.
__global__ void __launch_bounds__(kThreads) read_ahead_kernel(LaunchContext context, OwnedArgs args)
{
    auto packs = uint32_t(args.rows.cols / V);
    auto at = uint32_t(thread_number(context));
    uint32_t entry = at / packs / kRun * kPeriod + at / packs % kRun;
    bool wanted = entry < args.entries && abort_flag_is_clear(context);
    Sums pack = load_if<float, V>(wanted, static_cast<const float *>(args.rows.x.data) +
                                              (entry * packs + at % packs) * V);
    pdl_wait();
    pdl_launch_dependents();
    if (wanted)
        args.ahead[at] = pack;
}

// The entry that bit `bit` of a thread's mask stands for, in the round that begins at entry `base`.
__device__ inline unsigned entry_of(unsigned base, unsigned bit)
{
    return base + (bit / kPackWidth * kThreads + threadIdx.x) * kPackWidth + bit % kPackWidth;
}

// Returns a mask with a bit for each of the thread's entries in the round, set if that entry's
// element of `values` passes `test`.
template <class Test>
__device__ __forceinline__ unsigned select_entries(const Values &values, bool packed, unsigned base,
                                                   unsigned entries, Test test)
{
    unsigned selected = 0;
    auto at = [&](int u, int j) { return entry_of(base, u * kPackWidth + j); };
    with_pointer<int64_t, kPackWidth>(values, [&](auto *data) {
        using T = std::remove_pointer_t<decltype(data)>;
        if (sizeof(T) == 4 && packed && base + kThreads * kPacks * kPackWidth <= entries) {
            Pack<T, kPackWidth> raw[kPacks];
#pragma unroll
            for (int u = 0; u < kPacks; u++)
                raw[u] = *reinterpret_cast<const Pack<T, kPackWidth> *>(data + at(u, 0));
#pragma unroll
            for (int i = 0; i < kPacks * kPackWidth; i++)
                if (test(raw[i / kPackWidth].at[i % kPackWidth]))
                    selected |= 1U << i;
            return;
        }
#pragma unroll 1
        for (int half = 0; half < kPacks * kPackWidth && entry_of(base, half) < entries;
             half += kBatch) {
            T raw[kBatch];
#pragma unroll
            for (int i = 0; i < kBatch; i++)
                raw[i] = data[min(entry_of(base, half + i), entries - 1)];
#pragma unroll
            for (int i = 0; i < kBatch; i++)
                if (test(raw[i]) && entry_of(base, half + i) < entries)
                    selected |= 1U << (half + i);
        }
    });
    return selected;
}

__device__ __noinline__ void check_range(LaunchContext context, Values values, bool packed,
                                         unsigned entries, uint64_t bound, uint32_t code)
{
    for (unsigned base = 0; code && base < entries; base += kThreads * kPacks * kPackWidth) {
        unsigned bad = select_entries(values, packed, base, entries,
                                      [=](int64_t value) { return uint64_t(value) >= bound; });
        if (bad) {
            unsigned entry = entry_of(base, __ffs(bad) - 1);
            report(context, code, entry, load_one<int64_t>(values, entry), int64_t(bound));
        }
    }
}

// Adds the rows that the lanes from kFirst up to `count` have looked up. It loads four rows,
// recurses for the later ones, and only then adds its own. All rows are therefore in flight at
// once, and no work is done for absent ones.
template <class Stored, int kFirst>
__device__ __forceinline__ void add_looked_up(const Rows &rows, const Lookup<float> &own,
                                              unsigned place, unsigned count, uint32_t column,
                                              Sums *sums)
{
    constexpr int U = 4;
    constexpr bool kAny = std::is_same_v<Stored, AnyStored>;
    uint32_t row[U];
    float v[U][V];
#pragma unroll
    for (int u = 0; u < U; u++)
        row[u] = shuffle_from(own.row, kFirst + u);
    auto at = [&](int u, int j) { return uint64_t{row[u]} * uint32_t(rows.cols) + column + j; };
    if constexpr (kAny) {
        load(rows.x, rows.packed, at, Always{}, v);
    } else {
#pragma unroll
        // Rows beyond `count` are not loaded, since that costs time if x is in host memory.
        for (int u = 0; u < U; u++) {
            Sums pack = load_if<float, V>(kFirst + u < count,
                                          static_cast<const float *>(rows.x.data) + at(u, 0));
            memcpy(v[u], &pack, sizeof pack);
        }
    }
    if constexpr (kFirst + U < kInFlight)
        if (kFirst + U < count)
            add_looked_up<Stored, kFirst + U>(rows, own, place, count, column, sums);
#pragma unroll
    for (int u = 0; u < U; u++) {
        float weight = kAny && rows.weights ? shuffle_from(own.weight, kFirst + u) : 1;
        Sums *sum = sums + shuffle_from(place, kFirst + u);
        *sum = {fma(weight, v[u][0], sum->at[0]), fma(weight, v[u][1], sum->at[1])};
    }
}

// Adds the rows of `count` listed entries, at most kInFlight, to the warp's sums. To avoid
// branches, a lane without a valid entry adds row 0 to a spare group, and a lane beyond the end of
// the row adds the row's first columns. Neither result is used.
template <class Stored>
__device__ __forceinline__ void add_rows(const OwnedArgs &args, const uint16_t *list,
                                         unsigned count, uint32_t column, Sums *sums)
{
    bool present = lane_number() < count;
    unsigned entry = present ? list[lane_number()] : 0;
    BadGather unreported;
    Lookup<float> own(args.rows, entry, present, unreported);
    if (!own.live)
        own.row = 0;
    uint64_t group = load_one<int64_t>(args.index, entry);
    unsigned local =
        own.live && group < args.groups ? unsigned(group) >> args.log_owners : args.span;
    Rows rows = args.rows;
    if (args.ahead && threadIdx.x < kWarp) {
        rows.x.data = args.ahead;
        own.row = own.row / kPeriod * kRun + own.row % kRun;
    }
    add_looked_up<Stored, 0>(rows, own, local * kWarp, count, column < args.rows.cols ? column : 0,
                             sums);
}

// Sums that a thread has moved out of shared memory, so that no chain of additions grows long. Only
// a skewed index makes that necessary.
struct SpilledSums {
    Sums sums[kMaxSumBytes / sizeof(Sums) / kThreads];

    // Adds the thread's sums in shared memory to these. It leaves zeros there, or the totals if
    // `last`.
    __device__ __noinline__ void absorb(Sums *own, unsigned span, bool first, bool last)
    {
#pragma unroll 1
        for (unsigned group = 0; group < span; group++, own += kWarp) {
            Sums held = first ? Sums{} : sums[group];
            sums[group] = {held.at[0] + own->at[0], held.at[1] + own->at[1]};
            *own = last ? sums[group] : Sums{};
        }
    }
};

template <class Stored>
__global__ void __launch_bounds__(kThreads, 2) owned_kernel(LaunchContext context, OwnedArgs args)
{
    extern __shared__ Sums sums[]; // Indexed by [warp][group][lane].
    __shared__ uint16_t lists[kThreads / kWarp][kListed];
    unsigned owners = 1U << args.log_owners;
    unsigned owner = block_number(context) & (owners - 1);
    unsigned tile = block_number(context) >> args.log_owners;
    unsigned warp = threadIdx.x / kWarp;
    uint32_t column = tile * kTileColumns + lane_number() * V;
    Sums *own_sums = sums + warp * (args.span + 1) * kWarp + lane_number();
#pragma unroll 1
    for (unsigned group = 0; group < args.span; group++)
        own_sums[group * kWarp] = {};
    if (args.ahead && threadIdx.x >= kWarp ? !abort_flag_is_clear(context)
                                           : !begin_kernel(context, args))
        return;

    // The extra block checks the index and `gather`.
    if (tile == args.tiles) {
        if (threadIdx.x == 0)
            seal_fault(context);
        __syncthreads();
        check_range(context, args.index, args.packed_index, args.entries, args.groups,
                    args.index_fault);
        if (args.rows.gather)
            check_range(context, args.rows.gather, false, args.entries, args.rows.x_rows,
                        args.rows.gather_fault);
        return;
    }

    SpilledSums spilled;
    unsigned batches = 0;
    for (unsigned base = 0; base < args.entries; base += kThreads * kPacks * kPackWidth) {
        unsigned selected =
            select_entries(args.index, args.packed_index, base, args.entries, [=](auto index) {
                return ((unsigned(index) ^ owner) & (owners - 1)) == 0;
            });
        // List the warp's entries, as many at a time as there is room for, and add their rows.
        unsigned end = warp_inclusive_scan(unsigned(__popc(selected)),
                                           [](unsigned a, unsigned b) { return a + b; });
        unsigned total = shuffle_from(end, kWarp - 1);
        unsigned next = end - __popc(selected);
        for (unsigned first = 0; first < total; first += kInFlight) {
            if (first % kListed == 0) {
                __syncwarp();
                for (; selected && next < first + kListed; selected &= selected - 1)
                    lists[warp][next++ % kListed] = uint16_t(entry_of(base, __ffs(selected) - 1));
                __syncwarp();
            }
            add_rows<Stored>(args, lists[warp] + first % kListed, min(total - first, kInFlight),
                             column, own_sums);
            if (++batches % kChainedBatches == 0)
                spilled.absorb(own_sums, args.span, batches == kChainedBatches, false);
        }
    }
    if (batches >= kChainedBatches)
        spilled.absorb(own_sums, args.span, false, true);
    __syncthreads();

    // Add up the warps' sums of each group, in a fixed order.
    for (unsigned local = warp; local < args.span; local += kThreads / kWarp) {
        float acc[V] = {};
#pragma unroll 8
        for (unsigned other = 0; other < kThreads / kWarp; other++) {
            Sums part = sums[(other * (args.span + 1) + local) * kWarp + lane_number()];
            acc[0] += part.at[0];
            acc[1] += part.at[1];
        }
        uint64_t group = local << args.log_owners | owner;
        if (group < args.groups && column < args.rows.cols)
            args.output.put<Op>(group * args.rows.cols + column, acc, 0);
    }
}

OwnedArgs shape_of(const Job &job)
{
    OwnedArgs args{};
    args.tiles = unsigned(divide_up(job.x.cols, kTileColumns));
    args.log_owners = kLogBlocks - log2_up(args.tiles);
    args.span = unsigned(divide_up(job.out.rows, 1U << args.log_owners));
    return args;
}

// Whether to launch read_ahead_kernel. Any launch that the builder already has is preparing the
// index or another small input.
bool reads_ahead(const Builder &builder, const Job &job)
{
    return job.values(GR_X).on_host && !job.gather.dtype && builder.has_launches() &&
           gr_array_bytes(&job.x) >= tuning::kBlockOwnedReadAheadBytes;
}

} // namespace

bool block_owned_fits(const Job &job)
{
    return job.index.rows <= kMaxEntries && job.x.cols % V == 0 && job.x.cols > 0 &&
           job.x.cols <= 4 * kTileColumns && job.x.rows > 0 && job.x.rows < INT32_MAX &&
           job.out.rows < INT32_MAX &&
           uint64_t{shape_of(job).span + 1} * kThreads * sizeof(Sums) <= kMaxSumBytes;
}

void sum_by_block_owners(Builder &builder, const Job &job, uint32_t index_fault)
{
    OwnedArgs args = shape_of(job);
    args.rows = rows_of(job);
    args.rows.packed = args.rows.x.allows_packs(V);
    args.index = snapshot(builder, job, GR_INDEX);
    args.packed_index = args.index.allows_packs(kPackWidth);
    args.output = begin_output(builder, job);
    args.output.packed = args.output.out.allows_packs(V);
    args.entries = uint32_t(job.index.rows);
    args.groups = uint32_t(job.out.rows);
    args.index_fault = index_fault;
    auto shared_bytes = unsigned((args.span + 1) * kThreads * sizeof(Sums));
    bool plain = args.rows.packed && job.x.dtype == GPUREDUCE_F32 && !job.weights.dtype;
    if (reads_ahead(builder, job)) {
        uint64_t packs = divide_up(args.entries, kPeriod) * kRun * job.x.cols / V;
        Sums *ahead = builder.scratch<Sums>(packs);
        if (plain) {
            args.ahead = ahead;
            builder.launch(
                read_ahead_kernel,
                {divide_up(packs, kThreads), kThreads, args.rows.x.cost(packs * V), shared_bytes},
                args);
        }
    }
    bool checks = index_fault || (args.rows.gather && args.rows.gather_fault);
    builder.launch(plain ? owned_kernel<float> : owned_kernel<AnyStored>,
                   {(args.tiles << args.log_owners) + checks, kThreads,
                    args.rows.cost(args.entries), shared_bytes},
                   args);
    finish_output(builder, job, args.output);
}

} // namespace gr
