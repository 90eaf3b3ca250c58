#include "kernels/cuda/segment/tally.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/gather.cuh"
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/segment/fold.cuh"
#include "kernels/cuda/segment/segment.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 4;

struct Marking {
    gpureduce_operator op;
    uint64_t entries;

    __device__ uint64_t mark_of(uint64_t entry) const
    {
        return op == GPUREDUCE_COUNT ? 1 : op == GPUREDUCE_FIRST ? entries - entry : entry + 1;
    }

    // The entry that first or last has chosen. It is not below `entries` for a tally of 0.
    __device__ uint64_t entry_of(uint64_t tally) const
    {
        return op == GPUREDUCE_FIRST ? entries - tally : tally - 1;
    }

    // The tally of some consecutive entries.
    __device__ uint64_t tally_of(Span<uint64_t> span) const
    {
        if (op == GPUREDUCE_COUNT || span.length() == 0)
            return span.length();
        return mark_of(op == GPUREDUCE_FIRST ? span.begin : span.end - 1);
    }
};

struct MarkArgs {
    Marking marking;
    Rows rows;
    Groups groups;
    Values marks;
};

// Writes the mark of the entry at each place, or 0 if that entry is left out.
__global__ void __launch_bounds__(kThreads) mark_kernel(LaunchContext context, MarkArgs args)
{
    const Rows &rows = args.rows;
    uint64_t first = uint64_t{block_number(context)} * kThreads * kItems + threadIdx.x;
    if (!begin_kernel(context, args) || first >= args.groups.entries)
        return;
    auto left = unsigned(min<uint64_t>(args.groups.entries - first, kThreads * kItems));
    uint64_t entry[kItems];
    unsigned live = find_entries(args.groups, first, left, kThreads, entry);
    FirstBadIndex bad_gather;
    int64_t row[kItems];
    find_rows(rows, entry, live, bad_gather, row);
#pragma unroll
    for (int u = 0; u < kItems; u++)
        if (u * kThreads < left)
            store_one(args.marks, first + u * kThreads,
                      live >> u & 1 ? int64_t(args.marking.mark_of(entry[u])) : 0);
    bad_gather.report_as(context, rows.gather_fault, rows.x_rows);
}

struct ResultArgs {
    Marking marking;
    // Without tallies, a group is its span in `groups`. Without offsets too, it is every entry.
    Values tallies;
    Groups groups;
    Values gather;
    uint64_t group_step; // Group g's entries begin at row g * group_step of x.
    // Each group has `width` results, which are its count or else the row that it has chosen.
    int64_t *results;
    uint64_t width;
};

__global__ void __launch_bounds__(kThreads) result_kernel(LaunchContext context, ResultArgs args)
{
    const Marking &marking = args.marking;
    uint64_t at = thread_number(context);
    uint64_t group = at / args.width;
    if (!begin_kernel(context, args) || group >= args.groups.count)
        return;
    uint64_t tally = offsets_failed(context) ? 0
                     : args.tallies          ? load_one<int64_t>(args.tallies, group)
                     : args.groups.offsets   ? marking.tally_of(span_of(args.groups, group))
                                             : marking.tally_of({0, marking.entries});
    uint64_t entry = marking.entry_of(tally);
    args.results[at] = marking.op == GPUREDUCE_COUNT ? int64_t(tally)
                       : entry >= marking.entries    ? -1
                       : args.gather                 ? load_one<int64_t>(args.gather, entry)
                                                     : int64_t(group * args.group_step + entry);
}

// Writes the results of a job whose `out` has a row for each group.
void put_results(Builder &builder, Job job, const Values &tallies, const Groups &groups,
                 uint64_t group_step = 0)
{
    bool counts = job.op == GPUREDUCE_COUNT;
    Values results =
        counts ? job.values(GR_OUT) : builder.scratch_values(GPUREDUCE_I64, groups.count);
    uint64_t width = counts ? job.out.cols : 1;
    uint64_t count = groups.count * width;
    builder.launch(result_kernel, {divide_up(count, kThreads), kThreads, 2 * results.cost(count)},
                   {{job.op, groups.entries},
                    tallies,
                    groups,
                    job.values(GR_GATHER),
                    group_step,
                    static_cast<int64_t *>(results.data),
                    width});
    if (counts)
        return;
    job.index = gpureduce_array_at(nullptr, GPUREDUCE_I64, groups.count, 1);
    substitute(job, GR_INDEX, results);
    gather(builder, job, 0);
}

Values mark_places(Builder &builder, const Job &job, const Groups &groups)
{
    uint64_t entries = groups.entries;
    Rows rows = rows_of(job);
    Values marks =
        builder.scratch_values(entries <= INT32_MAX ? GPUREDUCE_I32 : GPUREDUCE_I64, entries);
    if (rows.gather && rows.gather_fault)
        builder.expect_faults();
    builder.launch(mark_kernel,
                   {divide_up(entries, kThreads * kItems), kThreads,
                    rows.gather.lookup_cost(entries, 1) + 16 * entries},
                   {{job.op, entries}, rows, groups, marks});
    return marks;
}

// Returns a job with the same groups that folds `marks` into scratch memory. Without marks it
// counts the entries.
Job fold_of_marks(Builder &builder, Job job, const Values &marks)
{
    uint64_t entries = gr_job_entries(&job);
    job.op = job.op == GPUREDUCE_COUNT ? GPUREDUCE_SUM : GPUREDUCE_MAX;
    job.fill = 0;
    job.flags &= ~GPUREDUCE_DETERMINISTIC; // Integers give the same tallies in any order.
    job.gather = {};
    job.x = gpureduce_array_at(nullptr, marks.dtype, entries, 1);
    job.out.cols = 1;
    substitute(job, GR_X, marks);
    substitute(job, GR_OUT,
               builder.scratch_values(marks ? gr_result_dtype(job.op, marks.dtype) : GPUREDUCE_I64,
                                      job.out.rows));
    job.index_scratch_bytes += gr_dtype_size(marks.dtype);
    return job;
}

} // namespace

void tally_groups(Builder &builder, const Job &job, Groups groups)
{
    check_groups(builder, groups);
    // A sort need not keep a group's entries in their order.
    if (!job.gather.dtype && (job.op == GPUREDUCE_COUNT || !groups.sorted))
        return put_results(builder, job, {}, groups);
    Job fold = fold_of_marks(builder, job, mark_places(builder, job, groups));
    groups.sorted = nullptr;
    fold_groups(builder, rows_of(fold), groups, {fold.op_params(), fold.values(GR_OUT)});
    put_results(builder, job, fold.values(GR_OUT), groups);
}

void tally_lines(Builder &builder, const Job &job)
{
    // The columns are one group of rows. Each row, or the whole array, is a group of elements.
    Job lines = job;
    uint64_t results = gr_array_elements(&job.out);
    if (job.per == GPUREDUCE_PER_COLUMN) {
        lines.out.cols = results;
        return put_results(builder, lines, {}, {{}, nullptr, 1, job.x.rows});
    }
    lines.x.rows = gr_array_elements(&job.x);
    lines.x.cols = lines.out.cols = 1;
    uint64_t length = job.per == GPUREDUCE_PER_ROW ? job.x.cols : lines.x.rows;
    put_results(builder, lines, {}, {{}, nullptr, results, length}, length);
}

Job scatter_of_marks(Builder &builder, const Job &job)
{
    // Only atomics can count without marks, and they number groups in 32 bits.
    bool needs_marks = job.op != GPUREDUCE_COUNT || job.out.rows > INT32_MAX;
    Groups places{{}, nullptr, job.out.rows, job.index.rows};
    return fold_of_marks(builder, job, needs_marks ? mark_places(builder, job, places) : Values{});
}

void put_tallies(Builder &builder, const Job &job, const Values &tallies)
{
    put_results(builder, job, tallies, {{}, nullptr, job.out.rows, job.index.rows});
}

} // namespace gr
