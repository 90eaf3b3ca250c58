// The conditions under which each scatter strategy is chosen. The thresholds are in
// core/tuning.cuh.
#include "kernels/cuda/scatter/choose.cuh"

#include "kernels/cuda/group/compact.cuh"
#include "kernels/cuda/group/partition.cuh"
#include "kernels/cuda/scatter/block_owned.cuh"
#include "kernels/cuda/scatter/buckets.cuh"
#include "kernels/cuda/scatter/few_entries.cuh"
#include "kernels/cuda/scatter/first_writers.cuh"
#include "kernels/cuda/scatter/padded.cuh"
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

// Whether atomics add a job's rows in the L2 cache faster than sorting reads them out of order.
bool has_quick_atomics(const Job &job, uint64_t row_bytes)
{
    bool are_wide =
        gr_dtype_size(job.x.dtype) == 8 || (is_summed_in_f32(job.out.dtype) && job.x.cols % 4 == 0);
    return are_wide && has_plain_device_rows(job) && row_bytes <= tuning::kWideAtomicsMaxRowBytes &&
           bytes_of_sums(job) <= tuning::kDirectMaxBytes;
}

// Sorting has a fixed cost for each entry, which wide rows repay. Rows in host memory never do,
// because the bus is fast only when they are read in order.
bool suits_sorting(const Job &job)
{
    uint64_t entries = job.index.rows;
    uint64_t row_bytes = job.x.cols * gr_dtype_size(gr_dtype_arithmetic(job.out.dtype));
    // Atomics are quick if shared memory holds much of the output, and sorting is slow beyond 2^20
    // groups.
    bool favours_sorting =
        bytes_of_sums(job) > tuning::kSortMinOutputBytes && job.out.rows <= kMaxPartitionedGroups;
    bool is_uncached =
        bytes_of_sums(job) > tuning::kSortMinCaches * tuning::cached_bytes(kReferenceCard);
    uint64_t min_row_bytes = is_uncached ? tuning::kSortMinUncachedRowBytes
                                         : tuning::kSortMinRowBytes / (favours_sorting ? 2 : 1);
    return !job.values(GR_X).on_host && row_bytes >= min_row_bytes &&
           !has_quick_atomics(job, row_bytes) && entries * row_bytes >= tuning::kSortMinBytes &&
           entries >= tuning::kSortMinEntriesPerGroup * job.out.rows;
}

bool suits_block_owned(const Job &job)
{
    bool sums_floats = job.op == GPUREDUCE_SUM && job.index.dtype != GPUREDUCE_PLAN &&
                       is_summed_in_f32(job.out.dtype) && !job.skips_nan() &&
                       gr_job_heads(&job) == 1;
    return sums_floats && job.x.cols >= tuning::kBlockOwnedMinCols &&
           job.out.rows >= tuning::kBlockOwnedMinGroups &&
           job.out.rows <= tuning::kBlockOwnedMaxGroups && block_owned_fits(job);
}

// Partitions beat atomics that miss the L2 cache. Once the output outgrows shared memory, they beat
// those that hit it too, if teams can sum them or if there is one column. Moving 8 bytes for each
// value takes a longer job to repay for i64, and is never repaid for f64, which is slow to add in
// shared memory.
bool suits_partitions(const Job &job, const gr_cuda_card &card)
{
    bool is_count = !job.x.dtype && !job.values(GR_INDEX).on_host;
    if (!has_large_shared(card) || !(is_count || has_plain_device_rows(job)) ||
        !partitions_fit(job) || job.index.rows < max(job.out.rows, tuning::kPartitionedMinEntries))
        return false;
    bool is_cheap_to_move =
        job.x.cols == 1 && job.x.dtype != GPUREDUCE_F64 &&
        (job.x.dtype != GPUREDUCE_I64 || job.index.rows >= tuning::kPartitionedMinEntriesI64);
    bool beats_cache = is_cheap_to_move || team_size(job);
    return bytes_of_sums(job) > (beats_cache ? GR_CUDA_MAX_SHARED : uncached_threshold(card));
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

// Buckets take narrow rows in any order, and cannot tell which entry a row came from.
bool suits_buckets(const Job &job)
{
    bool needs_entries = job.op == GPUREDUCE_ARGMIN || job.op == GPUREDUCE_ARGMAX ||
                         job.op == GPUREDUCE_FIRST || job.op == GPUREDUCE_LAST ||
                         job.positions.dtype;
    bool is_supported = has_plain_device_rows(job) && job.index.dtype != GPUREDUCE_PLAN &&
                        !needs_entries && gr_array_elements(&job.out) != 0 &&
                        job.x.cols * gr_dtype_size(job.x.dtype) <= tuning::kBucketsMaxRowBytes;
    int passes = is_supported ? bucket_passes(job) : -1;
    return passes >= 0 && !(passes && job.minimise_scratch) &&
           job.index.rows >= (passes ? tuning::kBucketsMinEntries : tuning::kOneBucketMinEntries);
}

// A sum takes buckets only where atomics would miss the L2 cache. It never does if the reference
// card would use partitions or vector atomics, because those take less scratch memory.
bool sum_suits_buckets(const Job &job, const gr_cuda_card &card)
{
    uint64_t row_bytes = job.x.cols * gr_dtype_size(gr_dtype_arithmetic(job.out.dtype));
    bool has_vector_atomics = is_summed_in_f32(job.out.dtype) && job.x.cols % 4 == 0;
    return !has_vector_atomics &&
           bytes_of_sums(job) > tuning::buckets_min_caches(row_bytes) * uncached_threshold(card) &&
           job.index.rows >= max(job.out.rows, tuning::kPartitionedMinEntries) &&
           !suits_partitions(job, kReferenceCard) && suits_buckets(job);
}

// Sorting beats atomics on padded rows of more than two sectors, unless those fit the L2 cache, and
// x is wasteful to read out of order.
bool wide_rows_suit_padding(const Job &job, const Padding &padding)
{
    unsigned size = gr_dtype_size(job.x.dtype);
    return padding.sectors <= tuning::kPaddedMaxSectors && padding.passes == 1 && size > 2 &&
           job.x.cols * size % kSector != 0;
}

// Buckets beat atomics if they need no pass, or one pass for one column.
bool mean_suits_padding(const Job &job, const Padding &padding)
{
    if (suits_buckets(job) && bucket_passes(job) < (job.x.cols == 1 ? 2 : 1))
        return false;
    return padding.sectors <= 2 || wide_rows_suit_padding(job, padding);
}

// Padding replaces sorting for rows of under two sectors, and for some wider ones with cells of 4
// bytes. It replaces buckets for any. It replaces plain atomics once shared memory catches few of
// those, unless their rows need no padding and fit the L2 cache. Vector atomics from f32 stay ahead
// for a few passes more.
bool sum_suits_padding(const Job &job, const Padding &padding, const gr_cuda_card &card)
{
    ScatterStrategy usual = choose_scatter_strategy(job, kReferenceCard);
    if (usual == ScatterStrategy::kSorted)
        return padding.cells * gr_dtype_size(padding.dtype) < 2 * kSector ||
               (gr_dtype_size(padding.dtype) == 4 && wide_rows_suit_padding(job, padding));
    if (usual != ScatterStrategy::kAtomics)
        return usual == ScatterStrategy::kBuckets;
    bool has_packs = job.x.cols % 4 == 0;
    if (padding.passes == 1)
        return job.x.cols > 2 && !has_packs && padding.sectors <= 3 &&
               bytes_of_sums(job) > tuning::kAtomicsMaxWindows * GR_CUDA_MAX_SHARED;
    // Atomics that add straight into `out` beat the draining of rows that had hardly any entries.
    if (padding.dtype == job.out.dtype &&
        job.index.rows < tuning::kPaddedMinEntriesPerGroup * job.out.rows)
        return false;
    return job.x.cols > 1 && bytes_of_sums(job) > uncached_threshold(card) &&
           (!has_packs || job.x.dtype != GPUREDUCE_F32 ||
            padding.passes > tuning::kVectorAtomicsMaxPasses);
}

// One warp folds all the entries of a group, so there must be groups enough to expect few in each.
bool suits_few_entries(const Job &job)
{
    uint64_t entries = job.index.rows;
    return job.has(GPUREDUCE_ACCUMULATE) && job.index.dtype != GPUREDUCE_PLAN && !job.skips_nan() &&
           entries <= min(kFewEntries, job.out.rows) &&
           entries * job.out.cols <= tuning::kFewEntriesMaxElements &&
           job.out.cols <= tuning::kFewEntriesMaxElements;
}

} // namespace

bool allows_atomics(const Job &job)
{
    return job.op == GPUREDUCE_SUM && job.index.dtype != GPUREDUCE_PLAN && !job.skips_nan() &&
           (gr_dtype_is_integer(job.out.dtype) || !job.has(GPUREDUCE_DETERMINISTIC)) &&
           max(job.out.rows, job.out.cols + 4 * kWarp) <= INT32_MAX;
}

ScatterStrategy choose_scatter_strategy(const Job &job, const gr_cuda_card &card)
{
    if (suits_few_entries(job))
        return ScatterStrategy::kFewEntries;
    bool in_any_order = allows_atomics(job) && (job.minimise_scratch || !suits_sorting(job));
    // With both x and out in host memory, some owning blocks write their results over the bus while
    // others still read. Atomics would need a pass of their own to send the results.
    bool is_on_host = job.values(GR_X).on_host && job.values(GR_OUT).on_host;
    if (suits_block_owned(job) && (!in_any_order || is_on_host))
        return ScatterStrategy::kBlockOwned;
    if (!allows_atomics(job) && !job.has(GPUREDUCE_DETERMINISTIC) && suits_buckets(job))
        return ScatterStrategy::kBuckets;
    if (!in_any_order)
        return ScatterStrategy::kSorted;
    if (job.minimise_scratch)
        return ScatterStrategy::kAtomics;
    if (suits_partitions(job, card))
        return ScatterStrategy::kPartitioned;
    if (suits_first_writers(job, card))
        return ScatterStrategy::kFirstWriters;
    if (sum_suits_buckets(job, card))
        return ScatterStrategy::kBuckets;
    return ScatterStrategy::kAtomics;
}

// A card with a smaller cache than the reference card's would need more passes, and more scratch
// memory with them.
bool suits_padding(const Job &job, const gr_cuda_card &card)
{
    bool is_mean = job.op == GPUREDUCE_MEAN && job.index.dtype != GPUREDUCE_PLAN &&
                   !job.skips_nan() && !job.has(GPUREDUCE_DETERMINISTIC);
    bool is_supported = (is_mean || allows_atomics(job)) && has_plain_device_rows(job) &&
                        !job.has(GPUREDUCE_ACCUMULATE) && !job.minimise_scratch && job.may_pad &&
                        card.l2_bytes >= kReferenceCard.l2_bytes;
    if (!is_supported || job.index.rows < tuning::kPaddedMinEntries || !padded_fits(job))
        return false;
    return is_mean ? mean_suits_padding(job, padding_of(job))
                   : sum_suits_padding(job, padding_of(job), card);
}

// The columns of a wide row keep a warp's atomics apart, however skewed the index is. An accumulate
// into many groups is flattened, so that it can be renumbered.
bool suits_element_atomics(const Job &job)
{
    return allows_atomics(job) && !can_compact(job) &&
           (job.x.cols >= kWarp || job.minimise_scratch);
}

bool suits_compaction(const Job &job)
{
    if (!can_compact(job) || suits_few_entries(job))
        return false;
    uint64_t entries = job.index.rows;
    uint64_t spare_rows = job.out.rows - entries;
    // An offset for every group, beside its accumulator, would exceed the documented bound on
    // scratch memory.
    if (spare_rows > entries / 2 + tuning::kCompactMinElements &&
        choose_scatter_strategy(job, kReferenceCard) == ScatterStrategy::kSorted &&
        job.index.dtype != GPUREDUCE_PLAN)
        return true;
    return spare_rows * max<uint64_t>(job.out.cols, 1) >
           tuning::kCompactElementsPerEntry * entries + tuning::kCompactMinElements;
}

} // namespace gr
