// `delete`, which removes keys and keeps a table's rows dense. The deleted rows below the new count
// are holes. As many rows beyond it survive, and the n-th of those moves into the n-th hole.
//
// No more keys go than the job has entries, so the survivors lie in the table's tail: its last
// `entries` rows. The thread of entry e also looks after the e-th row from the end.
#include "kernels/cuda/group/leaders.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/move_rows.cuh"

namespace gr {
namespace {

struct DeleteArgs : Leaders {
    const void *anchor;
    uint32_t absent_fault; // The code to report for an absent key, or 0 to skip it.
    uint32_t *deleted;     // The row that each entry deletes, or kAbsent.
    bool *tail_is_deleted;
    Tally *marks, *ranks;
    int64_t *holes, *survivors;
    uint32_t *key_count; // How many keys the table will have.
};

struct ClearMoves {
    static __device__ void run(const LaunchContext &, const DeleteArgs &args, uint32_t entry)
    {
        args.tail_is_deleted[entry] = false;
        args.holes[entry] = kNoRow;
    }
};

struct MarkDeleted {
    static __device__ void run(const LaunchContext &context, const DeleteArgs &args, uint32_t entry)
    {
        KeyedBlock block = KeyedBlock::from_anchor(args.anchor);
        int64_t key = args.id_of(entry);
        uint32_t row = args.deleted[entry] = args.leads(entry) ? block.index.find(key) : kAbsent;
        args.marks[entry] = {row != kAbsent, 0};
        if (row != kAbsent && block.count - 1 - row < args.entries)
            args.tail_is_deleted[block.count - 1 - row] = true;
        if (row == kAbsent && args.leads(entry) && args.absent_fault)
            report(context, args.absent_fault, entry, key, 0);
    }
};

struct MarkMoves {
    static __device__ void run(const LaunchContext &, const DeleteArgs &args, uint32_t entry)
    {
        uint32_t deletions = args.ranks[args.entries].first;
        uint32_t keys = KeyedBlock::from_anchor(args.anchor).count - deletions;
        if (entry == 0)
            *args.key_count = keys;
        bool leaves_hole = args.deleted[entry] < keys;
        bool survives = entry < deletions && !args.tail_is_deleted[entry];
        args.marks[entry] = {leaves_hole, survives};
    }
};

struct ListMoves {
    static __device__ void run(const LaunchContext &, const DeleteArgs &args, uint32_t entry)
    {
        auto [leaves_hole, survives] = args.marks[entry];
        auto [hole, survivor] = args.ranks[entry];
        if (leaves_hole)
            args.holes[hole] = args.deleted[entry];
        if (survives)
            args.survivors[survivor] = KeyedBlock::from_anchor(args.anchor).count - 1 - entry;
    }
};

struct UpdateKeys {
    static __device__ void run(const LaunchContext &context, const DeleteArgs &args, uint32_t entry)
    {
        KeyedBlock block = KeyedBlock::from_anchor(args.anchor);
        if (*context.failed || !block.header)
            return;
        if (entry == 0)
            block.header->count = *args.key_count;
        if (args.deleted[entry] != kAbsent)
            block.index.erase(args.id_of(entry));
        if (int64_t hole = args.holes[entry]; hole != kNoRow) {
            uint64_t key = block.keys[hole] = block.keys[args.survivors[entry]];
            block.index.renumber(key, uint32_t(hole));
        }
    }
};

} // namespace

void compile_delete(Builder &builder, Job &job)
{
    builder.watch_faults();
    Ids ids = ids_of(builder, job);
    uint64_t entries = ids.entries;
    auto *labels = builder.scratch<int32_t>(entries);
    DeleteArgs args{leaders_of(builder, ids, Leader::kFirst, 0, labels),
                    job.out.data,
                    job.fault_unless_skipped(GPUREDUCE_FAULT_ABSENT),
                    builder.scratch<uint32_t>(entries),
                    builder.scratch<bool>(entries),
                    builder.scratch<Tally>(entries),
                    builder.scratch<Tally>(entries + 1),
                    builder.scratch<int64_t>(entries),
                    builder.scratch<int64_t>(entries),
                    builder.scratch<uint32_t>(1)};
    run_passes<ClearSlots, EnterIds, LabelEntries, ClearMoves, MarkDeleted, RankMarks, MarkMoves,
               RankMarks, ListMoves>(builder, args);

    builder.begin_commit();
    move_rows(builder, Destination(job), {entries, args.holes, {}, args.survivors});
    run_passes<UpdateKeys>(builder, args);
}

} // namespace gr
