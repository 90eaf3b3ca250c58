// `groupby`. One pass over the keys labels each entry with a group, and only the distinct keys are
// sorted. Each aggregate is then a scatter by those labels, whose rows are last put in key order.
#include "kernels/cuda/core/device_copy.cuh"
#include "kernels/cuda/core/knob.cuh"
#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/keys/key_sort.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/scatter/choose.cuh"

namespace gr {
namespace {

// tuning

// The best way to scatter depends on the number of groups, which only the device knows. A job of at
// least kTieredMinEntries therefore has launches for each of these tiers that is well below its
// capacity, and for the capacity itself. Only those of the lowest tier that suffices do any work.
constexpr uint32_t kTierGroups[] = {512, 1 << 20};
constexpr uint32_t kTieredMinEntries = 1 << 20, kMinTierRatio = 4;

// A job with more inputs than this has only the lowest and the highest tier, to bound its launches.
constexpr unsigned kMaxFullyTieredInputs = 5;

constexpr unsigned kMaxTiers = std::extent_v<decltype(kTierGroups)> + 1;
constexpr unsigned kThreads = 256;
constexpr int kBatch = 8;

struct Tiers {
    uint32_t groups[kMaxTiers];
    unsigned count;
};

Tiers tiers_of(const Job &job, uint32_t entries, uint32_t room)
{
    unsigned most = gr_role_length(&job, GR_INPUTS) <= kMaxFullyTieredInputs ? kMaxTiers : 2;
    Tiers tiers{};
    for (uint32_t groups : {uint32_t(knob("G_FEW", 512)), uint32_t(knob("G_MID", 1 << 20))})
        if (entries >= knob("G_TIERED", kTieredMinEntries) && groups <= room / kMinTierRatio &&
            tiers.count + 1 < most)
            tiers.groups[tiers.count++] = groups;
    tiers.groups[tiers.count++] = room;
    return tiers;
}

// What the count of the distinct keys means for the later launches.
struct Verdict {
    uint32_t groups; // This is 0 if they exceed the capacity, so that the outputs become zero.
    uint32_t skips[kMaxTiers];
};

struct VerdictArgs {
    const uint32_t *distinct;
    Verdict *verdict;
    Values count;
    uint64_t capacity;
    Tiers tiers;
};

__global__ void verdict_kernel(LaunchContext context, VerdictArgs args)
{
    uint32_t groups = 0;
    if (begin_kernel(context, args)) {
        uint32_t distinct = *args.distinct;
        store_one<int64_t>(args.count, 0, distinct);
        if (distinct <= args.capacity)
            groups = distinct;
        else
            report(context, GPUREDUCE_FAULT_CAPACITY, 0, distinct, int64_t(args.capacity));
    }
    args.verdict->groups = groups;
#pragma unroll
    for (unsigned tier = 0; tier < kMaxTiers; tier++)
        args.verdict->skips[tier] =
            groups > args.tiers.groups[tier] || groups <= (tier ? args.tiers.groups[tier - 1] : 0);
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
    uint64_t elements, cols; // These count units of `to`.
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
            sources[u] += (load_if<uint32_t, 1>(at < filled, args.order + row).at[0] - row) * args.cols;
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

// A result that is folded into scratch memory, and then emitted.
struct Aggregate {
    gpureduce_input input; // Its array has no type if the result is the sizes of the groups.
    gr_location location;
    Values folds, to;
};

class Groupby {
public:
    Groupby(Builder &builder, const Job &job)
        : builder_(builder), job_(job), entries_(uint32_t(gr_job_entries(&job))),
          capacity_(gr_job_groups(&job)), room_(uint32_t(min<uint64_t>(capacity_, entries_))),
          tiers_(tiers_of(job, entries_, room_))
    {
    }

    void compile()
    {
        find_groups();
        // The labels differ from run to run, and would change the order of a fold's operations.
        bool relabels = job_.positions.dtype || job_.has(GPUREDUCE_DETERMINISTIC);
        sort_groups(relabels);
        for (unsigned c = 0; c < job_.key_count; c++)
            emit(job_.values(GR_OUTPUTS, c), distinct_.columns.at[c], 1, order_);
        list_aggregates();
        for (unsigned tier = 0; tier < tiers_.count && room_; tier++)
            builder_.unless(&verdict_->skips[tier], [&] {
                builder_.with_temporary_scratch([&] { fold_into(tiers_.groups[tier]); });
            });
        for (const Aggregate &aggregate : aggregates_)
            if (aggregate.to)
                emit(aggregate.to, aggregate.folds, aggregate.input.array.cols,
                     relabels ? nullptr : order_);
    }

private:
    void find_groups()
    {
        KeyColumns keys{{}, job_.key_count};
        for (unsigned c = 0; c < keys.count; c++)
            keys.at[c] = job_.values(GR_INPUTS, c);
        distinct_ = find_distinct(builder_, keys, entries_, room_);
        verdict_ = builder_.scratch<Verdict>(1);
        builder_.launch(verdict_kernel, {1, 1, 0},
                        {distinct_.count, verdict_, job_.values(GR_RESULT_COUNT), capacity_, tiers_});
    }

    void sort_groups(bool relabels)
    {
        order_ = builder_.scratch<uint32_t>(room_);
        KeySort sort{distinct_.columns, {}, &verdict_->groups, room_, order_};
        for (unsigned c = 0; c < job_.key_count; c++)
            sort.is_unsigned[c] = job_.inputs[c].flags & GPUREDUCE_UNSIGNED;
        if (!relabels)
            return sort_keys(builder_, sort);
        builder_.with_temporary_scratch([&] {
            sort.ranks = builder_.scratch<uint32_t>(room_);
            sort_keys(builder_, sort);
            Values positions = job_.values(GR_POSITIONS);
            builder_.launch(relabel_kernel,
                            grid_for(entries_, uint64_t{64} * entries_ + positions.cost(entries_)),
                            {sort.count, sort.ranks, distinct_.labels, positions, entries_});
        });
    }

    void list_aggregates()
    {
        Aggregate *next = aggregates_;
        auto add = [&](const gpureduce_input &input, gr_location location, const Values &to) {
            if (to && input.array.cols)
                *next++ = {input, location,
                           builder_.scratch_values(to.dtype, room_ * input.array.cols), to};
        };
        for (unsigned k = job_.key_count; k < GPUREDUCE_MAX_INPUTS; k++)
            add(job_.inputs[k], job_.location(GR_INPUTS, k), job_.values(GR_OUTPUTS, k));
        add({gpureduce_array_at(nullptr, GPUREDUCE_NONE, entries_, 1), GPUREDUCE_SUM}, GR_ON_DEVICE,
            job_.values(GR_OUT));
    }

    Job scatter_of(const Aggregate &aggregate, uint32_t groups) const
    {
        const gpureduce_input &input = aggregate.input;
        Job scatter(gr_job{gpureduce_job_of(GPUREDUCE_SCATTER, input.op)}, job_.minimise_scratch);
        // No label is out of range, so the scatter need not prepare to report one.
        scatter.flags = job_.flags | input.flags | GPUREDUCE_SKIP_INVALID;
        scatter.ddof = input.ddof;
        scatter.fill = job_.fill;
        scatter.x = input.array;
        scatter.locate(GR_X, aggregate.location);
        scatter.index = gpureduce_array_at(distinct_.labels, GPUREDUCE_I32, entries_, 1);
        scatter.out = gpureduce_array_at(aggregate.folds.data, aggregate.folds.dtype, groups,
                                         input.array.cols);
        return scatter;
    }

    // The scatters that would each sort the labels share one plan of them.
    void fold_into(uint32_t groups)
    {
        gpureduce_array plan{};
        for (const Aggregate &aggregate : aggregates_) {
            if (!aggregate.to)
                break;
            Job scatter = scatter_of(aggregate, groups);
            if (choose_scatter_strategy(scatter, kReferenceCard) == ScatterStrategy::kSorted) {
                if (!plan.dtype)
                    plan = plan_of(scatter);
                scatter.index = plan;
            }
            builder_.with_temporary_scratch([&] { compile_scatter(builder_, scatter); });
        }
    }

    gpureduce_array plan_of(Job job)
    {
        job.out = gpureduce_array_at(nullptr, GPUREDUCE_PLAN, entries_, job.out.rows);
        job.out.data = builder_.scratch<char>(gr_array_bytes(&job.out));
        builder_.with_temporary_scratch([&] { make_plan(builder_, job, 0); });
        return job.out;
    }

    void emit(const Values &to, const Values &from, uint64_t cols, const uint32_t *order)
    {
        uint64_t elements = capacity_ * cols;
        unsigned size = gr_dtype_size(to.dtype);
        builder_.launch(size == 8   ? emit_kernel<uint64_t>
                        : size == 4 ? emit_kernel<uint32_t>
                                    : emit_kernel<uint16_t>,
                        grid_for(elements, to.cost(elements) + from.lookup_cost(room_, cols)),
                        {&verdict_->groups, order, from.data, to.data, elements, cols});
    }

    Builder &builder_;
    const Job &job_;
    uint32_t entries_;
    uint64_t capacity_;
    uint32_t room_; // The most groups that a job can have if it succeeds.
    Tiers tiers_;
    DistinctKeys distinct_{};
    Verdict *verdict_ = nullptr;
    uint32_t *order_ = nullptr;
    Aggregate aggregates_[GPUREDUCE_MAX_INPUTS] = {}; // Those that are not in use have no `to`.
};

} // namespace

void compile_groupby(Builder &builder, Job &job)
{
    builder.require(gr_job_entries(&job) <= GR_MAX_KEYS);
    if (builder.fits())
        Groupby(builder, job).compile();
}

} // namespace gr
