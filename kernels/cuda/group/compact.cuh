// Renumbering the groups of a scatter that has far fewer entries than groups, so that its time and
// scratch memory follow the entries.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

bool can_compact(const Job &job);

// Returns the same job with as many groups as entries, and with its Renumbering set. Bad values of
// the index are reported here as `index_fault`, and the new job must skip them.
Job compact_groups(Builder &builder, Job job, uint32_t index_fault);

} // namespace gr
