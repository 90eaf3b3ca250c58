// The conditions under which each scatter strategy is chosen. The thresholds are in
// core/tuning.cuh.
#include "kernels/cuda/scatter/choose.cuh"

#include "kernels/cuda/scatter/block_owned.cuh"
#include "kernels/cuda/scatter/first_writers.cuh"
#include "kernels/cuda/scatter/partitioned.cuh"

namespace gr {
namespace {

// Whether x is read directly, with no gather or weights, and both it and the index are on the
// device.
bool has_plain_device_rows(const Job &job)
{
    return job.x.dtype && !job.gather.dtype && !job.weights.dtype && !job.values(GR_X).on_host &&
           !job.values(GR_INDEX).on_host;
}

// The size of an output beyond which atomics miss the L2 cache. A smaller cache than the reference
// card's does not lower it, because the strategies for such outputs take scratch memory.
uint64_t uncached_threshold(const gr_cuda_card &card)
{
    return max(tuning::cached_bytes(card), tuning::cached_bytes(kReferenceCard));
}

// Sorting has a fixed cost for each entry, which wide rows repay. Rows in host memory never do,
// because the bus is fast only when they are read in order.
bool suits_sorting(const Job &job)
{
    uint64_t entries = job.index.rows;
    return !job.values(GR_X).on_host && job.x.cols >= tuning::kSortMinCols &&
           entries * job.x.cols >= tuning::kSortMinElements &&
           entries >= tuning::kSortMinEntriesPerGroup * job.out.rows;
}

bool suits_block_owned(const Job &job)
{
    bool sums_floats = job.op == GPUREDUCE_SUM && job.index.dtype != GPUREDUCE_PLAN &&
                       is_summed_in_f32(job.out.dtype);
    return sums_floats && job.x.cols >= tuning::kBlockOwnedMinCols &&
           job.out.rows >= tuning::kBlockOwnedMinGroups &&
           job.out.rows <= tuning::kBlockOwnedMaxGroups && block_owned_fits(job);
}

// One column is worth partitioning as soon as the output outgrows shared memory. A row of 2 or 3
// columns costs no more atomics than that but has more bytes to partition, so it is worth it only
// where atomics would miss the L2 cache.
bool suits_partitions(const Job &job, const gr_cuda_card &card)
{
    uint64_t bytes = gr_array_elements(&job.out) * sizeof(float);
    uint64_t threshold = job.x.cols == 1 ? uint64_t{GR_CUDA_MAX_SHARED} : uncached_threshold(card);
    return has_large_shared(card) && has_plain_device_rows(job) &&
           is_summed_in_f32(job.out.dtype) && bytes > threshold &&
           job.index.rows >= max(job.out.rows, tuning::kPartitionedMinEntries) &&
           partitions_fit(job);
}

// This strategy is for wide rows, about one entry for each group, and an output that is well beyond
// the L2 cache.
bool suits_first_writers(const Job &job, const gr_cuda_card &card)
{
    uint64_t entries = job.index.rows;
    uint64_t groups = job.out.rows;
    uint64_t elements = gr_array_elements(&job.out);
    bool is_supported = has_plain_device_rows(job) && job.x.dtype == GPUREDUCE_F32 &&
                        job.out.dtype == GPUREDUCE_F32 && job.x.cols % kFirstWritersPack == 0 &&
                        elements / kFirstWritersPack <= INT32_MAX;
    // Where the accumulators are in scratch memory too, writer slots for more groups than entries
    // would exceed the documented bound on scratch memory.
    bool is_indirect = job.has(GPUREDUCE_ACCUMULATE) || job.values(GR_OUT).on_host;
    uint64_t max_groups = is_indirect ? entries : tuning::kFirstWritersMaxImbalance * entries;
    return is_supported && job.x.cols >= tuning::kFirstWritersMinCols &&
           elements * sizeof(float) > tuning::kFirstWritersMinCaches * uncached_threshold(card) &&
           groups <= min(max_groups, tuning::kFirstWritersMaxGroups) &&
           entries <= tuning::kFirstWritersMaxImbalance * groups;
}

} // namespace

bool allows_atomics(const Job &job)
{
    return job.op == GPUREDUCE_SUM && job.index.dtype != GPUREDUCE_PLAN &&
           (gr_dtype_is_integer(job.out.dtype) || !job.has(GPUREDUCE_DETERMINISTIC)) &&
           max(job.out.rows, job.out.cols + 4 * kWarp) <= INT32_MAX;
}

ScatterStrategy choose_scatter_strategy(const Job &job, const gr_cuda_card &card)
{
    bool in_any_order = allows_atomics(job) && (job.minimise_scratch || !suits_sorting(job));
    // With both x and out in host memory, some owning blocks write their results over the bus while
    // others still read. Atomics would need a pass of their own to send the results.
    bool is_on_host = job.values(GR_X).on_host && job.values(GR_OUT).on_host;
    if (suits_block_owned(job) && (!in_any_order || is_on_host))
        return ScatterStrategy::kBlockOwned;
    if (!in_any_order)
        return ScatterStrategy::kSorted;
    if (job.minimise_scratch)
        return ScatterStrategy::kAtomics;
    if (suits_partitions(job, card))
        return ScatterStrategy::kPartitioned;
    if (suits_first_writers(job, card))
        return ScatterStrategy::kFirstWriters;
    return ScatterStrategy::kAtomics;
}

} // namespace gr
