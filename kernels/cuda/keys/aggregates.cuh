// Folding the aggregates of a groupby, once its entries have been labelled with their groups.
#pragma once

#include "kernels/cuda/keys/distinct.cuh"

namespace gr {

// One of a job's outputs, as it lies in scratch memory with a row for each label.
struct Aggregate {
    gpureduce_input input; // For the sizes of the groups, this is a sum of an array with no type.
    gr_location location;  // of the input
    Values folds, output;
};

// A job has at least one key column, which leaves room here for the sizes of its groups.
struct Aggregates {
    Aggregate at[GPUREDUCE_MAX_INPUTS];
    unsigned count;

    const Aggregate *begin() const { return at; }
    const Aggregate *end() const { return at + count; }
};

// Adds the launches that fill the first `*groups.count` rows of each aggregate's `folds`.
Aggregates fold_aggregates(Builder &builder, const Job &job, const DistinctKeys &groups);

} // namespace gr
