// count, first and last, which need not look at the values unless NaN is skipped.
//
// Each entry gets a mark above 0, and a group's tally is the fold of its marks. For count a mark is
// 1, and the tally is their sum. For first and last it is the largest mark, and that of the wanted
// entry. One column of tallies serves all the columns of x, and an empty group's tally is 0.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"

namespace gr {

inline bool is_tallied(const Job &job)
{
    return (job.op == GPUREDUCE_COUNT || job.op == GPUREDUCE_FIRST || job.op == GPUREDUCE_LAST) &&
           !job.skips_nan();
}

// Adds the launches of a scatter or a segment whose groups are contiguous or sorted.
void tally_groups(Builder &builder, const Job &job, Groups groups);

// Adds the launches of a reduce.
void tally_lines(Builder &builder, const Job &job);

// For a scatter without `gather`, returns the scatter whose `out` is the tallies.
Job scatter_of_marks(Builder &builder, const Job &job);

// Adds the launches that turn the tallies into the job's results.
void put_tallies(Builder &builder, const Job &job, const Values &tallies);

} // namespace gr
