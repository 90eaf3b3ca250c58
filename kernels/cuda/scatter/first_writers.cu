// A scatter sum of wide f32 rows, with about one entry for each group, into an output that is
// larger than the L2 cache.
//
// Atomics would move that output three times: once to clear it, and then to read and to write it.
// Here each group has a few writer slots, which its entries race to fill. One pass then writes each
// group once, as the sum of the entries that won a slot. Only the others, which are a ninth of a
// uniform index, are added by atomics.
#include "kernels/cuda/scatter/first_writers.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/scatter/atomics.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kWriterSlots = 4, V = kFirstWritersPack;
// A thread takes this many entries in the first and second kernels, and this many packs of the
// output in the third.
constexpr int kWrites = 16, kChecks = 4, kPacks = 2;
constexpr uint32_t kPassGroups = tuning::kFirstWritersPassGroups;

// A slot holds an entry's number plus 1, or 0 if it is empty.
using WriterSlots = Pack<uint32_t, kWriterSlots>;

struct FirstWriterArgs {
    Values index;
    const float *x;
    float *sums;
    WriterSlots *slots; // The slots of each group, which start empty.
    int32_t *rest; // A copy of the index, with -1 for each entry that is bad or has won a slot.
    uint32_t entries, groups, index_fault;
    uint32_t row_packs;
    uint32_t pass_blocks;
};

// A thread's U entries of the block's `piece`, and their groups.
template <int U>
struct Fragment {
    uint32_t piece;
    int64_t group[U];

    __device__ uint32_t entry(int u) const { return (piece * U + u) * kThreads + threadIdx.x; }

    __device__ __forceinline__ Fragment(const FirstWriterArgs &args, uint32_t piece) : piece(piece)
    {
        load_each(
            args.index, [&](int u) { return min(entry(u), args.entries - 1); }, Always{}, group);
    }
};

// Each entry tries for one slot of its group. Any winner will do, so that is a plain store. Stores
// to one cache line are serialised, so a block remembers the slots that it has written lately and
// does not write them again.
__global__ void __launch_bounds__(kThreads)
    write_slots_kernel(LaunchContext context, FirstWriterArgs args)
{
    constexpr unsigned kRemembered = 4096;
    __shared__ uint32_t written[kRemembered];
    for (unsigned i = threadIdx.x; i < kRemembered; i += kThreads)
        written[i] = UINT32_MAX;
    __syncthreads();
    if (!begin_kernel(context, args))
        return;
    uint32_t low = block_number(context) / args.pass_blocks * kPassGroups;
    uint32_t span = min(kPassGroups, args.groups - low);
    Fragment<kWrites> fragment(args, block_number(context) % args.pass_blocks);
#pragma unroll
    for (int u = 0; u < kWrites; u++) {
        if (fragment.entry(u) >= args.entries || uint64_t(fragment.group[u]) - low >= span)
            continue;
        uint32_t slot =
            uint32_t(fragment.group[u]) * kWriterSlots + fragment.entry(u) % kWriterSlots;
        if (atomicExch(&written[slot % kRemembered], slot) != slot)
            args.slots[slot / kWriterSlots].at[slot % kWriterSlots] = fragment.entry(u) + 1;
    }
}

// Checks the index, and writes `rest`.
__global__ void __launch_bounds__(kThreads)
    list_rest_kernel(LaunchContext context, FirstWriterArgs args)
{
    if (!begin_kernel(context, args))
        return;
    Fragment<kChecks> fragment(args, block_number(context));
    FirstBadIndex bad_index;
    bool good[kChecks];
    uint32_t winner[kChecks];
#pragma unroll
    for (int u = 0; u < kChecks; u++) {
        good[u] = fragment.entry(u) < args.entries &&
                  bad_index.check(fragment.group[u], args.groups, fragment.entry(u));
        const WriterSlots &slots = args.slots[good[u] ? fragment.group[u] : 0];
        winner[u] = slots.at[fragment.entry(u) % kWriterSlots];
    }
#pragma unroll
    for (int u = 0; u < kChecks; u++)
        if (fragment.entry(u) < args.entries)
            args.rest[fragment.entry(u)] =
                good[u] && winner[u] != fragment.entry(u) + 1 ? int32_t(fragment.group[u]) : -1;
    bad_index.report_as(context, args.index_fault, args.groups);
}

// Writes every row of the output, as the sum of the rows in its group's slots.
__global__ void __launch_bounds__(kThreads)
    sum_winners_kernel(LaunchContext context, FirstWriterArgs args)
{
    if (!begin_kernel(context, args))
        return;
    auto at = [&](int u) { return (block_number(context) * kPacks + u) * kThreads + threadIdx.x; };
    auto group = [&](int u) { return at(u) / args.row_packs; };
    auto pack = [&](int u) { return at(u) % args.row_packs; };
    WriterSlots slots[kPacks];
#pragma unroll
    for (int u = 0; u < kPacks; u++)
        slots[u] = load_if<uint32_t, kWriterSlots>(group(u) < args.groups, args.slots[group(u)].at);

    Pack<float, V> v[kPacks][kWriterSlots];
#pragma unroll
    for (int u = 0; u < kPacks; u++)
#pragma unroll
        for (int s = 0; s < kWriterSlots; s++)
            v[u][s] = load_if<float, V, true>(
                slots[u].at[s],
                args.x + (uint64_t{slots[u].at[s] - 1} * args.row_packs + pack(u)) * V);

#pragma unroll
    for (int u = 0; u < kPacks; u++) {
        Pack<float, V> sum{};
#pragma unroll
        for (int i = 0; i < kWriterSlots * V; i++)
            sum.at[i % V] += v[u][i / V].at[i % V];
        if (group(u) < args.groups)
            store_pack<true>(reinterpret_cast<Pack<float, V> *>(args.sums) + at(u), sum);
    }
}

} // namespace

void sum_by_first_writers(Builder &builder, const AnyOrderSum &sum)
{
    const Job &job = sum.job;
    Values x = job.values(GR_X);
    Values sums{sum.sums, GPUREDUCE_F32, false};
    uint64_t entries = job.index.rows;
    uint64_t elements = gr_array_elements(&job.out);
    FirstWriterArgs args{{},
                         static_cast<const float *>(x.data),
                         static_cast<float *>(sum.sums),
                         builder.scratch<WriterSlots>(job.out.rows),
                         builder.scratch<int32_t>(entries),
                         uint32_t(entries),
                         uint32_t(job.out.rows),
                         sum.index_fault,
                         uint32_t(job.x.cols / V),
                         uint32_t(divide_up(entries, kThreads * kWrites))};
    if (!x.allows_packs(V) || !sums.allows_packs(V)) {
        reserve_snapshot(builder, job, GR_INDEX);
        return sum_by_atomics(builder, sum);
    }

    args.index = snapshot(builder, job, GR_INDEX);
    builder.clear(args.slots, job.out.rows * sizeof(WriterSlots));
    uint64_t passes = divide_up(job.out.rows, kPassGroups);
    builder.launch(
        write_slots_kernel,
        {passes * args.pass_blocks, kThreads, passes * args.index.cost(entries) + 32 * entries},
        args);
    builder.launch(
        list_rest_kernel,
        {divide_up(entries, kThreads * kChecks), kThreads, args.index.cost(entries) + 64 * entries},
        args);
    builder.launch(sum_winners_kernel,
                   {divide_up(elements / V, kThreads * kPacks), kThreads,
                    x.cost(entries * job.x.cols) + sums.cost(elements)},
                   args);
    add_rest_by_atomics(builder, sum, {args.rest, GPUREDUCE_I32, false});
}

} // namespace gr
