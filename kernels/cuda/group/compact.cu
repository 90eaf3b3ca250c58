// Renumbers a scatter's groups, so that there are only as many as it has entries. A group's new
// number is its first entry, or in a plan its first place. That depends on the index alone, so a
// deterministic job stays so.
#include "kernels/cuda/group/compact.cuh"

#include "kernels/cuda/group/leaders.cuh"
#include "kernels/cuda/group/plan.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;

void compact_index(Builder &builder, Job &job, uint32_t index_fault)
{
    Ids ids = ids_of(builder, job);
    auto *labels = builder.scratch<int32_t>(ids.entries);
    builder.with_temporary_scratch([&] {
        run_passes<ClearSlots, EnterIds, LabelEntries>(
            builder, leaders_of(builder, ids, Leader::kFirst, index_fault, labels));
    });
    job.index = gpureduce_array_at(labels, GPUREDUCE_I32, ids.entries, 1);
    job.index_scratch_bytes += sizeof(int32_t);
    job.renumbering = {ids.index, labels, job.out.rows};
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
           job.index.rows <= kMaxLabelledEntries;
}

Job compact_groups(Builder &builder, Job job, uint32_t index_fault)
{
    builder.watch_faults();
    if (job.index.dtype == GPUREDUCE_PLAN)
        compact_plan(builder, job);
    else
        compact_index(builder, job, index_fault);
    job.locate(GR_INDEX, GR_ON_DEVICE);
    job.out.rows = job.index.rows;
    return job;
}

} // namespace gr
