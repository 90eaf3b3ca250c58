// Lays out the memory of a plan, and chooses between partitioning an index and sorting it.
#include "kernels/cuda/group/plan.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/partition.cuh"
#include "kernels/cuda/group/radix_sort.cuh"

namespace gr {
namespace {

gpureduce_dtype offset_dtype(uint64_t entries)
{
    return entries <= INT32_MAX ? GPUREDUCE_I32 : GPUREDUCE_I64;
}

Groups groups_in(void *plan, uint64_t entries, uint64_t count)
{
    auto *words = static_cast<uint64_t *>(plan);
    return {
        {words + entries, offset_dtype(entries), false}, words, count, entries, log2_up(entries)};
}

void sort(Builder &builder, const Job &job, uint32_t index_fault, const Groups &groups, bool stable)
{
    builder.require(groups.shift + log2_up(groups.count + 1) < 64);
    if (!stable && !is_short_index(groups) && can_partition(groups))
        partition_index(builder, snapshot(builder, job, GR_INDEX), index_fault, groups);
    else
        radix_sort(builder, job, index_fault, groups);
}

} // namespace

Groups scratch_plan(Builder &builder, uint64_t entries, uint64_t count)
{
    uint64_t bytes = 8 * entries + (count + 1) * gr_dtype_size(offset_dtype(entries));
    return groups_in(builder.scratch<char>(bytes), entries, count);
}

Groups groups_of_plan(const gpureduce_array &plan)
{
    return groups_in(gr_cuda_or_placeholder(plan.data), plan.rows, plan.cols);
}

Groups sorted_groups(Builder &builder, const Job &job, uint32_t index_fault)
{
    if (job.index.dtype == GPUREDUCE_PLAN)
        return groups_of_plan(job.index);
    Groups groups = scratch_plan(builder, job.index.rows, gr_job_groups(&job));
    sort(builder, job, index_fault, groups, job.has(GPUREDUCE_DETERMINISTIC));
    return groups;
}

void make_plan(Builder &builder, const Job &job, uint32_t index_fault)
{
    sort(builder, job, index_fault, groups_in(job.out.data, job.out.rows, job.out.cols), true);
}

} // namespace gr
