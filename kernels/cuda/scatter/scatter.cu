// Runs a scatter by the strategy that choose.cu picks for it.
#include "kernels/cuda/scatter/scatter.cuh"

#include "kernels/cuda/group/compact.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/scatter/atomics.cuh"
#include "kernels/cuda/scatter/block_owned.cuh"
#include "kernels/cuda/scatter/buckets.cuh"
#include "kernels/cuda/scatter/choose.cuh"
#include "kernels/cuda/scatter/elementwise.cuh"
#include "kernels/cuda/scatter/few_entries.cuh"
#include "kernels/cuda/scatter/first_writers.cuh"
#include "kernels/cuda/scatter/padded.cuh"
#include "kernels/cuda/scatter/partitioned.cuh"
#include "kernels/cuda/segment/output.cuh"
#include "kernels/cuda/segment/segment.cuh"
#include "kernels/cuda/segment/tally.cuh"

namespace gr {
namespace {

// Atomics go straight to `out`, unless that is in host memory or has a 16-bit type, which must be
// rounded only once.
void sum_in_any_order(Builder &builder, const Job &job, uint32_t index_fault,
                      void (*add)(Builder &, const AnyOrderSum &))
{
    bool adds_in_out = gr_dtype_size(job.out.dtype) > 2 && !job.values(GR_OUT).on_host;
    Output output =
        begin_output(builder, job, adds_in_out ? Indirect::kIfAccumulating : Indirect::kAlways);
    add(builder, {job, output.indirect ? output.accumulators : output.out.data, index_fault});
    finish_output(builder, job, output);
}

void sort_and_fold(Builder &builder, const Job &job, uint32_t index_fault)
{
    builder.require(job.x.dtype != GPUREDUCE_NONE); // Only atomics can count without an x.
    Output output = begin_output(builder, job);
    Groups groups = sorted_groups(builder, job, index_fault);
    groups.is_fallback = job.is_fallback;
    fold_groups(builder, rows_of(job), groups, output);
    finish_output(builder, job, output);
}

void split_and_fold(Builder &builder, const Job &job, uint32_t index_fault)
{
    Output output = begin_output(builder, job);
    fold_by_buckets(builder, job, index_fault, output);
    finish_output(builder, job, output);
}

void run_strategy(Builder &builder, const Job &job, uint32_t index_fault)
{
    switch (choose_scatter_strategy(job, builder.card())) {
    case ScatterStrategy::kAtomics:
        return sum_in_any_order(builder, job, index_fault, sum_by_atomics);
    case ScatterStrategy::kPartitioned:
        return sum_in_any_order(builder, job, index_fault, sum_by_partitions);
    case ScatterStrategy::kFirstWriters:
        return sum_in_any_order(builder, job, index_fault, sum_by_first_writers);
    case ScatterStrategy::kBlockOwned:
        return sum_by_block_owners(builder, job, index_fault);
    case ScatterStrategy::kBuckets:
        return allows_atomics(job) ? sum_in_any_order(builder, job, index_fault, sum_by_buckets)
                                   : split_and_fold(builder, job, index_fault);
    case ScatterStrategy::kFewEntries:
        return accumulate_few(builder, job, index_fault);
    case ScatterStrategy::kSorted:
        return sort_and_fold(builder, job, index_fault);
    }
}

void run_padded_or_strategy(Builder &builder, Job job, uint32_t index_fault)
{
    // This affects the size of scratch memory, so it holds on a card that makes no attempt too.
    job.is_fallback = true;
    if (!suits_padding(job, builder.card()))
        return run_strategy(builder, job, index_fault);
    const uint32_t *is_done = attempt_padded(builder, job, index_fault);
    builder.unless(is_done, [&] { run_strategy(builder, job, index_fault); });
}

void scatter_elements(Builder &builder, const Job &job, uint32_t index_fault)
{
    if (suits_element_atomics(job))
        return sum_in_any_order(builder, job, index_fault, sum_elements_by_atomics);
    // The flattened job must fail too, so that an accumulate changes nothing.
    scatter(builder, flatten_elements(builder, job, index_fault), index_fault);
    unflatten_positions(builder, job);
}

void scatter_tallies(Builder &builder, const Job &job, uint32_t index_fault)
{
    // A fault in `gather` must be reported after one in the index, so that is sorted first.
    if (job.index.dtype == GPUREDUCE_PLAN || job.gather.dtype)
        return tally_groups(builder, job, sorted_groups(builder, job, index_fault));
    Job marks = scatter_of_marks(builder, job);
    builder.with_temporary_scratch([&] { scatter(builder, marks, index_fault); });
    put_tallies(builder, job, marks.values(GR_OUT));
}

} // namespace

void scatter(Builder &builder, const Job &job, uint32_t index_fault)
{
    if (job.has(GPUREDUCE_ELEMENTWISE))
        scatter_elements(builder, job, index_fault);
    else if (is_tallied(job))
        scatter_tallies(builder, job, index_fault);
    else if (suits_compaction(job))
        run_strategy(builder, compact_groups(builder, job, index_fault), 0);
    else if (suits_padding(job, kReferenceCard))
        run_padded_or_strategy(builder, job, index_fault);
    else
        run_strategy(builder, job, index_fault);
}

} // namespace gr
