// `groupby`. One pass over the keys labels each entry with a group, and only the distinct keys are
// sorted. The aggregates are folded by those labels, and their rows are last put in key order.
#include "kernels/cuda/keys/aggregates.cuh"
#include "kernels/cuda/keys/key_sort.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 8;

struct CountArgs {
    uint32_t *groups;
    Values count;
    uint64_t capacity;
};

// Gives the job its count. Groups that exceed the capacity are forgotten, so that later launches
// stay in bounds and the outputs become zero.
__global__ void count_kernel(LaunchContext context, CountArgs args)
{
    if (!begin_kernel(context, args))
        return;
    uint32_t groups = *args.groups;
    store_one<int64_t>(args.count, 0, groups);
    if (groups > args.capacity) {
        report(context, GPUREDUCE_FAULT_CAPACITY, 0, groups, int64_t(args.capacity));
        *args.groups = 0;
    }
}

__device__ inline uint64_t element_of(const LaunchContext &context, int u)
{
    return (uint64_t{block_number(context)} * kBatch + u) * kThreads + threadIdx.x;
}

Grid grid_for(uint64_t elements, uint64_t cost)
{
    return {divide_up(elements, kThreads * kBatch), kThreads, cost};
}

struct RelabelArgs {
    const uint32_t *groups, *ranks;
    int32_t *labels;
    Values positions;
    uint32_t entries;
};

// Replaces each label with the rank of its key, and copies that to `positions` if the job has them.
__global__ void __launch_bounds__(kThreads) relabel_kernel(LaunchContext context, RelabelArgs args)
{
    if (!begin_kernel(context, args))
        return;
    auto at = [&](int u, int = 0) { return element_of(context, u); };
    auto has = [&](int u, int = 0) { return at(u) < args.entries; };
    Values labels{args.labels, GPUREDUCE_I32, false};
    uint32_t groups = *args.groups;
    int64_t v[kBatch][1];
    load(labels, true, at, has, v);
#pragma unroll
    for (int64_t(&label)[1] : v)
        *label = load_if<uint32_t, 1>(*label < groups, args.ranks + *label).at[0];
    store(labels, true, at, has, v);
    if (args.positions)
        store(args.positions, true, at, has, v);
}

struct EmitArgs {
    const uint32_t *groups;
    const uint32_t *order; // The row of `from` for each row of `to`, or null if that is the same.
    const void *from;
    void *to;
    uint64_t elements, cols;
};

// Writes one output, which is a row for each group and then zeros.
template <class Unit>
__global__ void __launch_bounds__(kThreads) emit_kernel(LaunchContext context, EmitArgs args)
{
    if (!begin_kernel(context, args))
        return;
    uint64_t filled = *args.groups * args.cols;
    uint64_t sources[kBatch];
#pragma unroll
    for (int u = 0; u < kBatch; u++) {
        uint64_t at = sources[u] = element_of(context, u);
        if (args.order) {
            uint64_t row = args.cols == 1 ? at : at / args.cols;
            sources[u] +=
                (load_if<uint32_t, 1>(at < filled, args.order + row).at[0] - row) * args.cols;
        }
    }
    Pack<Unit, 1> v[kBatch];
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        v[u] = load_if<Unit, 1>(element_of(context, u) < filled,
                                static_cast<const Unit *>(args.from) + sources[u]);
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        if (element_of(context, u) < args.elements)
            static_cast<Unit *>(args.to)[element_of(context, u)] = v[u].at[0];
}

DistinctKeys find_groups(Builder &builder, const Job &job)
{
    auto entries = uint32_t(gr_job_entries(&job));
    uint64_t capacity = gr_job_groups(&job);
    KeyColumns keys{{}, job.key_count};
    for (unsigned c = 0; c < keys.count; c++)
        keys.at[c] = job.values(GR_INPUTS, c);
    DistinctKeys groups =
        find_distinct(builder, keys, entries, uint32_t(min<uint64_t>(capacity, entries)));
    builder.launch(count_kernel, {1, 1, 0}, {groups.count, job.values(GR_RESULT_COUNT), capacity});
    return groups;
}

// The labels differ from run to run, which would change the order of a fold's operations.
bool needs_ranks(const Job &job)
{
    return job.positions.dtype || job.has(GPUREDUCE_DETERMINISTIC);
}

// Returns the groups in the order of their keys. If the job needs ranks, they replace its labels.
const uint32_t *sort_groups(Builder &builder, const Job &job, const DistinctKeys &groups)
{
    KeySort sort{groups.columns, {}, groups.count, groups.room};
    for (unsigned c = 0; c < job.key_count; c++)
        sort.is_unsigned[c] = job.inputs[c].flags & GPUREDUCE_UNSIGNED;
    sort.order = builder.scratch<uint32_t>(groups.room);
    builder.with_temporary_scratch([&] {
        if (!needs_ranks(job))
            return sort_keys(builder, sort);
        sort.ranks = builder.scratch<uint32_t>(groups.room);
        sort_keys(builder, sort);
        Values positions = job.values(GR_POSITIONS);
        uint64_t cost = uint64_t{2} * kSector * groups.entries + positions.cost(groups.entries);
        builder.launch(relabel_kernel, grid_for(groups.entries, cost),
                       {groups.count, sort.ranks, groups.labels, positions, groups.entries});
    });
    return sort.order;
}

} // namespace

void compile_groupby(Builder &builder, Job &job)
{
    if (gr_job_entries(&job) > GR_MAX_KEYS)
        return builder.require(false);
    DistinctKeys groups = find_groups(builder, job);
    const uint32_t *order = sort_groups(builder, job, groups);

    auto emit = [&](const Values &to, const Values &from, uint64_t cols, const uint32_t *rows) {
        uint64_t elements = gr_job_groups(&job) * cols;
        unsigned size = gr_dtype_size(to.dtype);
        builder.launch(size == 8   ? emit_kernel<uint64_t>
                       : size == 4 ? emit_kernel<uint32_t>
                                   : emit_kernel<uint16_t>,
                       grid_for(elements, to.cost(elements) + from.lookup_cost(groups.room, cols)),
                       {groups.count, rows, from.data, to.data, elements, cols});
    };
    for (unsigned c = 0; c < job.key_count; c++)
        emit(job.values(GR_OUTPUTS, c), groups.columns.at[c], 1, order);
    for (const Aggregate &aggregate : fold_aggregates(builder, job, groups))
        emit(aggregate.output, aggregate.folds, aggregate.input.array.cols,
             needs_ranks(job) ? nullptr : order);
}

} // namespace gr
