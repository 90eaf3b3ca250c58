// A row number is its own target. A key is looked up, and the new keys get the rows after the
// table's last, in the order of their leaders.
#include "kernels/cuda/table/write.cuh"

namespace gr {
namespace {

struct PlanArgs : Leaders {
    const void *anchor;
    int64_t *targets;
    Tally *marks, *ranks;
    uint32_t *key_count;
};

struct TargetRowNumbers {
    static __device__ void run(const LaunchContext &, const PlanArgs &args, uint32_t entry)
    {
        args.targets[entry] = args.leads(entry) ? args.id_of(entry) : kNoRow;
    }
};

struct TargetOldKeys {
    static __device__ void run(const LaunchContext &, const PlanArgs &args, uint32_t entry)
    {
        args.targets[entry] = kNoRow;
        args.marks[entry] = {};
        if (!args.leads(entry))
            return;
        auto found = KeyedBlock::from_anchor(args.anchor).index.search(args.id_of(entry));
        args.marks[entry] = {found.number == kAbsent, found.probes > GR_MAX_PROBES};
        if (found.number != kAbsent)
            args.targets[entry] = found.number;
    }
};

struct TargetNewKeys {
    static __device__ void run(const LaunchContext &context, const PlanArgs &args, uint32_t entry)
    {
        KeyedBlock block = KeyedBlock::from_anchor(args.anchor);
        if (args.marks[entry].first)
            args.targets[entry] = block.count + args.ranks[entry].first;
        if (entry != 0)
            return;
        auto [new_keys, long_searches] = args.ranks[args.entries];
        uint32_t keys = *args.key_count = block.count + new_keys;
        if ((keys > block.capacity || long_searches) && !*context.failed)
            report(context, GPUREDUCE_FAULT_CAPACITY, 0, keys, block.capacity);
    }
};

struct InsertArgs : Ids {
    const void *anchor;
    WritePlan plan;
};

struct InsertKeys {
    static __device__ void run(const LaunchContext &context, const InsertArgs &args, uint32_t entry)
    {
        if (*context.failed)
            return;
        KeyedBlock block = KeyedBlock::from_anchor(args.anchor);
        if (entry == 0)
            block.header->count = *args.plan.key_count;
        if (args.plan.marks[entry].first)
            block.insert(args.id_of(entry), uint32_t(args.plan.targets[entry]));
    }
};

} // namespace

WritePlan plan_write(Builder &builder, const Job &job, const Ids &ids, Leader leader)
{
    WritePlan plan{builder.scratch<int32_t>(ids.entries), builder.scratch<int64_t>(ids.entries)};
    if (ids.are_keys) {
        plan.marks = builder.scratch<Tally>(ids.entries);
        plan.key_count = builder.scratch<uint32_t>(1);
    }
    builder.with_temporary_scratch([&] {
        uint32_t index_fault = job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX);
        PlanArgs args{leaders_of(builder, ids, leader, index_fault, plan.labels),
                      job.out.data,
                      plan.targets,
                      plan.marks,
                      nullptr,
                      plan.key_count};
        if (!ids.are_keys)
            return run_passes<ClearSlots, EnterIds, LabelEntries, TargetRowNumbers>(builder, args);
        args.ranks = builder.scratch<Tally>(ids.entries + 1);
        run_passes<ClearSlots, EnterIds, LabelEntries, TargetOldKeys, RankMarks, TargetNewKeys>(
            builder, args);
    });
    return plan;
}

void commit_write(Builder &builder, const Job &job, const Ids &ids, const WritePlan &plan,
                  const Values &rows)
{
    builder.begin_commit();
    move_rows(builder, Destination(job), {ids.entries, plan.targets, rows});
    if (ids.are_keys)
        run_passes<InsertKeys>(builder, InsertArgs{ids, job.out.data, plan});
}

} // namespace gr
