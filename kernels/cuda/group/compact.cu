// Renumbers a scatter's groups, so that there are only as many as it has entries. A group's new
// number is its first entry, or in a plan its first place. That depends on the index alone, so a
// deterministic job stays so. First entries are found with a hash table.
#include "kernels/cuda/group/compact.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/plan.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kSlotsPerEntry = 2;

struct LabelArgs {
    Values index;
    uint64_t groups;
    uint64_t seed; // No client can choose groups that collide, since none knows this.
    uint32_t *slots;
    int32_t *labels;
    uint32_t entries, index_fault;
};

// Returns the group's slot in the hash table, or the free one where it would be. A slot is 0, or is
// one more than an entry, whose group is the slot's key. `visit(slot)` must return what a slot
// holds.
template <class Visit>
__device__ uint32_t *probe(const LabelArgs &args, int64_t group, Visit visit)
{
    uint64_t hash = (uint64_t(group) ^ args.seed) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * (args.seed | 1);
    uint32_t size = kSlotsPerEntry * args.entries;
    for (uint32_t at = __umulhi(uint32_t(hash >> 32), size);; at = at + 1 < size ? at + 1 : 0) {
        uint32_t held = visit(args.slots + at);
        if (held == 0 || load_one<int64_t>(args.index, held - 1) == group)
            return args.slots + at;
    }
}

__global__ void __launch_bounds__(kThreads) insert_kernel(LaunchContext context, LabelArgs args)
{
    auto entry = uint32_t(thread_number(context));
    if (!begin_kernel(context, args) || entry >= args.entries)
        return;
    auto group = load_one<int64_t>(args.index, entry);
    if (uint64_t(group) >= args.groups) {
        if (args.index_fault)
            report(context, args.index_fault, entry, group, int64_t(args.groups));
        return;
    }
    // Reading first spares a frequent group's slot from most atomics.
    uint32_t held = 0;
    uint32_t *slot = probe(args, group, [&](uint32_t *at) {
        held = *const_cast<volatile uint32_t *>(at);
        return held = held ? held : atomicCAS(at, 0, entry + 1);
    });
    if (held > entry + 1)
        atomicMin(slot, entry + 1);
}

// An entry with a bad index gets the label -1.
__global__ void __launch_bounds__(kThreads) label_kernel(LaunchContext context, LabelArgs args)
{
    auto entry = uint32_t(thread_number(context));
    if (!begin_kernel(context, args) || entry >= args.entries)
        return;
    auto group = load_one<int64_t>(args.index, entry);
    auto read = [](const uint32_t *at) { return *at; };
    args.labels[entry] =
        uint64_t(group) < args.groups ? int32_t(*probe(args, group, read) - 1) : -1;
}

void compact_index(Builder &builder, Job &job, uint32_t index_fault)
{
    auto entries = uint32_t(job.index.rows);
    LabelArgs args{snapshot(builder, job, GR_INDEX),  job.out.rows, random_word(), nullptr,
                   builder.scratch<int32_t>(entries), entries,      index_fault};
    Grid grid{divide_up(entries, kThreads), kThreads, uint64_t{256} * entries};
    builder.with_temporary_scratch([&] {
        args.slots = builder.zeroed_scratch<uint32_t>(uint64_t{kSlotsPerEntry} * entries);
        builder.launch(insert_kernel, grid, args);
        builder.launch(label_kernel, grid, args);
    });
    job.index = gpureduce_array_at(args.labels, GPUREDUCE_I32, entries, 1);
    job.index_scratch_bytes += sizeof(int32_t);
    job.renumbering = {args.index, args.labels, job.out.rows};
}

struct PlanArgs {
    Groups from, to;
    int64_t *out_rows;
};

// The places that are not the first of their group become empty groups at that group's end.
__global__ void __launch_bounds__(kThreads) plan_kernel(LaunchContext context, PlanArgs args)
{
    const Groups &from = args.from;
    uint64_t place = thread_number(context);
    if (!begin_kernel(context, args) || place > from.entries)
        return;
    uint64_t word = place < from.entries ? from.sorted[place] : kDropped;
    uint64_t group = word >> from.shift;
    bool is_kept = group < from.count;
    Span<uint64_t> span = span_of(from, is_kept ? group : from.count - 1);
    bool is_first = is_kept && place == span.begin;
    store_one(args.to.offsets, place, int64_t(is_first ? place : span.end));
    if (place == from.entries)
        return;
    const_cast<uint64_t *>(args.to.sorted)[place] =
        is_kept ? span.begin << from.shift | from.entry_in(word) : kDropped;
    args.out_rows[place] = is_first ? int64_t(group) : -1;
}

void compact_plan(Builder &builder, Job &job)
{
    uint64_t entries = job.index.rows;
    Groups compact = scratch_plan(builder, entries, entries);
    Values rows = builder.scratch_values(GPUREDUCE_I64, entries);
    builder.launch(plan_kernel, {divide_up(entries + 1, kThreads), kThreads, 64 * entries},
                   {sorted_groups(builder, job, 0), compact, static_cast<int64_t *>(rows.data)});
    job.index = gpureduce_array_at(const_cast<uint64_t *>(compact.sorted), GPUREDUCE_PLAN, entries,
                                   entries);
    job.renumbering = {rows, nullptr, job.out.rows};
}

} // namespace

bool can_compact(const Job &job)
{
    return job.has(GPUREDUCE_ACCUMULATE) && job.index.rows < job.out.rows &&
           job.index.rows <= INT32_MAX / kSlotsPerEntry;
}

Job compact_groups(Builder &builder, Job job, uint32_t index_fault)
{
    builder.watch_faults();
    if (job.index.dtype == GPUREDUCE_PLAN)
        compact_plan(builder, job);
    else
        compact_index(builder, job, index_fault);
    job.host_roles &= ~GR_BIT(GR_INDEX);
    job.imported_roles &= ~GR_BIT(GR_INDEX);
    job.out.rows = job.index.rows;
    return job;
}

} // namespace gr
