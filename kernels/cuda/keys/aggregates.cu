// Each aggregate is a scatter by the labels.
//
// The best way to scatter depends on the number of groups, which only the device knows, and which
// may be far below the capacity. A long job therefore has the launches for a few tiers of that
// number, and only those of the lowest tier that suffices do any work.
#include "kernels/cuda/keys/aggregates.cuh"

#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/scatter/buckets.cuh"
#include "kernels/cuda/scatter/choose.cuh"
#include "kernels/cuda/scatter/scatter.cuh"
#include "kernels/cuda/segment/tally.cuh"

namespace gr {
namespace {

// A job with a larger fold_count() than this must save launches to fit a program.
constexpr unsigned kFewFolds = 3;

// The tiers below the capacity. One bucket holds the groups of the first, shared memory the sums of
// the second, and the L2 cache those of the third (H100). A job has a tier only if it has few
// enough folds for the launches to fit.
struct Tier {
    uint32_t groups;
    unsigned max_folds;
};
constexpr Tier kTiers[] = {{512, UINT32_MAX}, {1 << 14, 2}, {1 << 20, kFewFolds}};

// The number of aggregates, and one more if the keys are long, whose sort takes as many launches.
unsigned fold_count(const Job &job, const Aggregates &aggregates)
{
    return aggregates.count + (job.key_count > 2);
}

// The tiers of one job, of which the last is its capacity.
struct Tiers {
    uint32_t groups[std::extent_v<decltype(kTiers)> + 1];
    unsigned count;
};

Tiers tiers_of(const DistinctKeys &groups, unsigned folds)
{
    Tiers tiers{};
    for (Tier tier : kTiers) {
        if (groups.entries >= tuning::kTieredMinEntries && folds <= tier.max_folds &&
            tier.groups <= groups.room / tuning::kMinTierRatio)
            tiers.groups[tiers.count++] = tier.groups;
    }
    tiers.groups[tiers.count++] = groups.room;
    return tiers;
}

struct TierArgs {
    Tiers tiers;
    const uint32_t *groups;
    uint32_t *skips;
};

// A thread decides whether its tier is skipped. All are, if there are no groups.
__global__ void tier_kernel(LaunchContext context, const __grid_constant__ TierArgs args)
{
    uint32_t groups = begin_kernel(context, args) ? *args.groups : 0;
    unsigned tier = threadIdx.x;
    uint32_t below = tier ? args.tiers.groups[tier - 1] : 0;
    args.skips[tier] = groups <= below || groups > args.tiers.groups[tier];
}

Aggregates aggregates_of(Builder &builder, const Job &job, uint32_t room)
{
    Aggregates aggregates{};
    auto add = [&](const gpureduce_input &input, gr_location location, const Values &output) {
        if (uint64_t cols = input.array.cols; output && cols)
            aggregates.at[aggregates.count++] = {
                input, location, builder.scratch_values(output.dtype, room * cols), output};
    };
    for (unsigned k = job.key_count; k < GPUREDUCE_MAX_INPUTS; k++)
        add(job.inputs[k], job.location(GR_INPUTS, k), job.values(GR_OUTPUTS, k));
    gpureduce_array ones = gpureduce_array_at(nullptr, GPUREDUCE_NONE, gr_job_entries(&job), 1);
    add({ones, GPUREDUCE_SUM}, GR_ON_DEVICE, job.values(GR_OUT));
    return aggregates;
}

Job scatter_of(const Job &job, const Aggregate &aggregate, int32_t *labels, uint32_t groups)
{
    const gpureduce_input &input = aggregate.input;
    const Values &folds = aggregate.folds;
    Job fold(gr_job{gpureduce_job_of(GPUREDUCE_SCATTER, input.op)}, job.minimise_scratch);
    fold.may_pad = false;
    fold.flags = job.flags | input.flags;
    fold.ddof = input.ddof;
    fold.fill = job.fill;
    fold.x = input.array;
    fold.locate(GR_X, aggregate.location);
    fold.index = gpureduce_array_at(labels, GPUREDUCE_I32, input.array.rows, 1);
    fold.out = gpureduce_array_at(folds.data, folds.dtype, groups, input.array.cols);
    return fold;
}

// Sorts the index of a scatter into a plan in scratch memory.
gpureduce_array plan_of(Builder &builder, Job job)
{
    job.out = gpureduce_array_at(nullptr, GPUREDUCE_PLAN, job.index.rows, job.out.rows);
    job.out.data = builder.scratch<char>(gr_array_bytes(&job.out));
    builder.with_temporary_scratch([&] { make_plan(builder, job, 0); });
    return job.out;
}

// Whether a scatter would sort its labels anyway, or is one of too many to each have the passes of
// buckets. A count takes hardly any launches, and first and last take the most.
bool takes_plan(const Job &fold, unsigned folds)
{
    if (is_tallied(fold))
        return fold.op != GPUREDUCE_COUNT && folds >= kFewFolds;
    ScatterStrategy strategy = choose_scatter_strategy(fold, kReferenceCard);
    return strategy == ScatterStrategy::kSorted ||
           (strategy == ScatterStrategy::kBuckets && folds > kFewFolds && bucket_passes(fold) > 0);
}

// The scatters that take a plan share one. They come last, so that it does not add to the scratch
// memory of the others.
void fold_tier(Builder &builder, const Job &job, const Aggregates &aggregates, int32_t *labels,
               uint32_t groups)
{
    gpureduce_array plan{};
    for (bool by_plan : {false, true})
        for (const Aggregate &aggregate : aggregates) {
            Job fold = scatter_of(job, aggregate, labels, groups);
            if (takes_plan(fold, fold_count(job, aggregates)) != by_plan)
                continue;
            if (by_plan)
                fold.index = plan = plan.dtype ? plan : plan_of(builder, fold);
            builder.with_temporary_scratch([&] { scatter(builder, fold, 0); });
        }
}

} // namespace

Aggregates fold_aggregates(Builder &builder, const Job &job, const DistinctKeys &groups)
{
    Aggregates aggregates = aggregates_of(builder, job, groups.room);
    if (aggregates.count == 0 || groups.room == 0)
        return aggregates;
    Tiers tiers = tiers_of(groups, fold_count(job, aggregates));
    auto *skips = builder.scratch<uint32_t>(tiers.count);
    builder.launch(tier_kernel, {1, tiers.count, 0}, {tiers, groups.count, skips});
    for (unsigned tier = 0; tier < tiers.count; tier++)
        builder.unless(skips + tier, [&] {
            builder.with_temporary_scratch(
                [&] { fold_tier(builder, job, aggregates, groups.labels, tiers.groups[tier]); });
        });
    return aggregates;
}

} // namespace gr
