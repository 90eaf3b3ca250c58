// `scatter`: chooses among the sums in any order, one launch of block-owned rows, and sorting the
// index.
#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {
namespace {

// Sorting costs about as much as moving 50 bytes for each entry, and then reads rows at the speed
// of memory, where atomics reach a third of it (H100). Over the bus, reading in order matters most.
bool sorting_pays(const Job &job)
{
    uint64_t entries = job.index.rows;
    return !job.values(GR_X).on_host && job.x.cols >= 48 && entries * job.x.cols >= 1 << 25 &&
           entries >= 2 * job.out.rows;
}

void sum_in_any_order(Builder &builder, const Job &job, uint32_t index_fault)
{
    bool adds_in_out = gr_dtype_size(job.out.dtype) > 2 && !job.values(GR_OUT).on_host;
    Output output =
        begin_output(builder, job, adds_in_out ? Indirect::kIfAccumulating : Indirect::kAlways);
    AnyOrderSum sum{job, output.indirect ? output.accumulators : output.out.data, index_fault};
    if (!job.minimise_scratch && suits_partitions(job))
        sum_by_partitions(builder, sum);
    else if (!job.minimise_scratch && suits_first_writers(job))
        sum_by_first_writers(builder, sum);
    else
        sum_by_atomics(builder, sum);
    finish_output(builder, job, output);
}

} // namespace

void scatter(Builder &builder, const Job &job, uint32_t index_fault)
{
    // Over the bus, owned rows write their results while others still read, where atomics need a
    // pass of their own to send them.
    bool atomics = allows_atomics(job) && (job.minimise_scratch || !sorting_pays(job));
    if (suits_block_owned(job) &&
        (!atomics || (job.values(GR_X).on_host && job.values(GR_OUT).on_host)))
        return sum_by_block_owners(builder, job, index_fault);
    if (atomics)
        return sum_in_any_order(builder, job, index_fault);
    builder.require(job.x.dtype != GPUREDUCE_NONE); // only atomics can count
    Output output = begin_output(builder, job, Indirect::kByPlace);
    Groups groups = sorted_groups(builder, job, index_fault);
    fold_groups(builder, rows_of(job), groups, output);
    finish_output(builder, job, output, groups.offsets);
}

void compile_scatter(Builder &builder, const Job &job)
{
    scatter(builder, job, job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX));
}

} // namespace gr
