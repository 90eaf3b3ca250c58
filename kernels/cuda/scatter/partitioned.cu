// A long scatter sum of narrow rows, whose output is too large for shared memory.
//
// The L2 cache performs 80 atomics a nanosecond, which for such rows is a fifth of the speed of
// memory, and fewer if the index is skewed or they miss (H100). So one kernel sends the entries,
// with their values, to partitions whose rows do fit in shared memory (partitioned_move.cu), and a
// second sums each partition there (partitioned_sum.cu).
//
// A sample of the index sets each partition's capacity, which saves reading the whole index twice.
// An entry that finds its partition full is added by an atomic. The sample also shows whether
// neighbouring entries have nearby groups. Such an index is left wholly to the atomics kernel,
// which merges those entries. So is a skewed index into a small output, whose frequent groups that
// kernel keeps in shared memory.
//
// Partitioning leaves the L2 cache's atomic units idle. If the output is small and the sample shows
// no frequent group, the entries of some partitions therefore go straight to those. If it is
// smaller still, no entries are moved at all (partitioned_teams.cu).
#include "kernels/cuda/scatter/partitioned.cuh"

#include "kernels/cuda/scatter/atomics.cuh"
#include "kernels/cuda/scatter/partitioned_move.cuh"
#include "kernels/cuda/scatter/partitioned_sum.cuh"
#include "kernels/cuda/scatter/partitioned_teams.cuh"
#include "kernels/cuda/scatter/window.cuh"

namespace gr {
namespace partitioned {
namespace {

constexpr unsigned kThreads = 512, kSampleItems = 4;

// If the sums take up to kDirectMaxBytes, so many eighths of the partitions are added by atomics.
// Those are more where values are costlier to move (H100).
template <class T>
constexpr unsigned kDirectEighths = sizeof(T) == 8 ? 3 : 2;

// Returns a number below `count` that looks random.
__device__ inline uint32_t scattered(uint32_t seed, uint32_t count)
{
    uint32_t hash = seed * 0x9e3779b1U;
    return __umulhi((hash ^ hash >> 15) * 0x85ebca6bU, count);
}

// The number of lanes whose group is also that of a lane at least `apart` further on.
__device__ inline unsigned count_repeats(uint32_t group, bool is_sampled, unsigned apart)
{
    unsigned later = __match_any_sync(kAllLanes, group) >> lane_number() >> apart;
    return __popc(__ballot_sync(kAllLanes, is_sampled && later));
}

// Takes a stratified sample of the index. Each warp reads 32 neighbouring entries from a hashed
// position in each of its strata, so that a periodic index does not bias the sample. A frequent
// group may never repeat among neighbours, so each lane also reads one entry from anywhere.
__global__ void __launch_bounds__(kThreads)
    sample_kernel(LaunchContext context, PartitionedArgs args)
{
    __shared__ uint32_t counts[kMaxPartitions];
    __shared__ uint32_t all_near, all_repeats;
    for (unsigned partition = threadIdx.x; partition < kMaxPartitions; partition += kThreads)
        counts[partition] = 0;
    if (threadIdx.x == 0)
        all_near = all_repeats = 0;
    __syncthreads();
    if (!begin_kernel(context, args))
        return;

    auto at = [&](int u) {
        uint32_t warp = uint32_t(thread_number(context)) / kWarp * kSampleItems + u;
        return (warp * args.stratum + scattered(warp, args.stratum)) * kWarp + lane_number();
    };
    uint32_t entry = scattered(uint32_t(thread_number(context)), args.entries);
    auto anywhere = uint32_t(load_one<int64_t>(args.index, entry));
    int64_t value = args.x.dtype == GPUREDUCE_I64 ? load_one<int64_t>(args.x, entry) : 0;
    int64_t group[kSampleItems];
    load_each(
        args.index, [&](int u) { return min(at(u), args.entries - 1); }, Always{}, group);
    unsigned near = 0;
    unsigned repeats = args.counts_repeats ? count_repeats(anywhere, true, 1) : 0;
#pragma unroll
    for (unsigned u = 0; u < kSampleItems; u++) {
        if (at(u) < args.entries && uint64_t(group[u]) < args.groups)
            atomicAdd(&counts[args.word_of(uint32_t(group[u])) >> 16], 1);
        uint32_t step = uint32_t(group[u]) - shuffle_up(uint32_t(group[u]), 1);
        near += __popc(__ballot_sync(kAllLanes, step + kStripeRows <= 2 * kStripeRows));
        if (args.counts_repeats) // Lanes under 8 apart may just share a short run.
            repeats += count_repeats(uint32_t(group[u]), at(u) < args.entries, 8);
    }
    if (lane_number() == 0) {
        atomicAdd(&all_near, near);
        atomicAdd(&all_repeats, repeats);
    }
    auto wide = uint32_t(__syncthreads_count(value != int32_t(value)));
    for (unsigned partition = threadIdx.x; partition < args.partitions; partition += kThreads)
        add_in_global(&args.counters->sampled[partition], counts[partition]);
    if (threadIdx.x == 0) {
        add_in_global(&args.counters->counts.near, all_near);
        add_in_global(&args.counters->counts.repeats, all_repeats);
        add_in_global(&args.counters->wide, wide);
    }
}

// The number of partitions at which the rows of each fit in a window in shared memory.
uint64_t partitions_for(const Job &job)
{
    unsigned cells =
        is_summed_in_f32(job.out.dtype) ? kMaxWindowCells<float> : kMaxWindowCells<double>;
    return max(tuning::kMinPartitions,
               divide_up(divide_up(job.out.rows, kStripeRows), cells / (kStripeRows * job.x.cols)));
}

// Adds the launches that move the entries to their partitions as type Sent, and sum them there.
template <class T, int W, class Sent = T>
void move_and_sum(Builder &builder, PartitionedArgs args, bool adds_some_directly)
{
    if (adds_some_directly)
        args.direct = args.partitions * kDirectEighths<Sent> / 8;
    builder.with_temporary_scratch([&] {
        move_to_partitions<T, W, Sent>(builder, args);
        sum_partitions<Sent, W>(builder, args);
    });
}

template <class T, int W>
void sum_of_width(Builder &builder, const AnyOrderSum &sum)
{
    const Job &job = sum.job;
    PartitionedArgs args{job.values(GR_X), job.values(GR_INDEX), sum.sums};
    args.entries = uint32_t(job.index.rows);
    args.groups = uint32_t(job.out.rows);
    args.index_fault = sum.index_fault;
    args.partitions = uint32_t(partitions_for(job));
    args.partition_factor = uint32_t(divide_up(uint64_t{1} << 32, args.partitions));
    args.cells = uint32_t(divide_up(args.groups, args.partitions * kStripeRows) * kStripeRows * W);
    args.stratum = uint32_t(divide_up(args.entries, kSampleSize));
    unsigned members = team_size(job);
    // Counts have no values to move, so atomics would not relieve memory of much.
    bool adds_some_directly = W == 1 && args.x && bytes_of_sums(job) <= tuning::kDirectMaxBytes;
    args.counts_repeats = adds_some_directly || members; // Both need to know of a frequent group.
    // A uniform index gives about 13 * kSampleSize / groups repeats. This leaves room for chance.
    args.chance_repeats = 20 * kSampleSize / args.groups + 40;
    args.most_repeats = members                                          ? args.chance_repeats
                        : args.groups <= tuning::kPartitionedSmallGroups ? kSampleSize / 64
                                                                         : UINT32_MAX;
    args.counters = builder.scratch<Counters>(1);

    builder.clear(args.counters, sizeof(Counters));
    builder.launch(
        sample_kernel,
        {kSampleSize / (kThreads * kSampleItems), kThreads, args.index.cost(kSampleSize)}, args);
    sum_by_atomics_unless(builder, sum, args.choice());
    if (members)
        return sum_in_teams<T, W>(builder, args, members);
    if constexpr (std::is_same_v<T, int64_t>) {
        move_and_sum<T, W, int32_t>(builder, args, adds_some_directly);
        args.is_for_wide = true;
    }
    move_and_sum<T, W>(builder, args, adds_some_directly);
}

} // namespace
} // namespace partitioned

bool partitions_fit(const Job &job)
{
    return job.x.cols >= 1 && job.x.cols <= (is_summed_in_f32(job.out.dtype) ? 3 : 1) &&
           job.index.rows <= 1 << 30 &&
           partitioned::partitions_for(job) <= partitioned::kMaxPartitions;
}

unsigned team_size(const Job &job)
{
    return tuning::team_members(job.x.cols, bytes_of_sums(job), job.x.dtype == GPUREDUCE_F64);
}

void sum_by_partitions(Builder &builder, const AnyOrderSum &sum)
{
    const gpureduce_array &x = sum.job.x;
    if (x.dtype == GPUREDUCE_F64)
        partitioned::sum_of_width<double, 1>(builder, sum);
    else if (x.dtype == GPUREDUCE_I64)
        partitioned::sum_of_width<int64_t, 1>(builder, sum);
    else if (x.dtype == GPUREDUCE_I32 || !x.dtype)
        partitioned::sum_of_width<int32_t, 1>(builder, sum);
    else if (x.cols == 1)
        partitioned::sum_of_width<float, 1>(builder, sum);
    else if (x.cols == 2)
        partitioned::sum_of_width<float, 2>(builder, sum);
    else
        partitioned::sum_of_width<float, 3>(builder, sum);
}

} // namespace gr
