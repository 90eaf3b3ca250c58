// Folding rows into the groups that an index names, for `scatter`, `histogram` and `bincount`.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Adds the launches of a scatter, with any operator and flags. A bad index is reported as
// `index_fault`, or is skipped if that is 0. A sum into i64 may have no x, and then counts the
// entries of each group.
void scatter(Builder &builder, const Job &job, uint32_t index_fault);

} // namespace gr
