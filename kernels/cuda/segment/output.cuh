// Directing a job's results to its `out`, either at once or by way of accumulators in scratch
// memory.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// When kernels write accumulators to scratch memory, for finish_output() to turn into `out`.
enum class Indirect : uint8_t {
    kIfAccumulating, // Only for GPUREDUCE_ACCUMULATE, where a job that fails must change nothing.
    kAlways,
    kByPlace // As kIfAccumulating, and with Output::by_place if that takes less memory.
};

// Returns where the job's kernels are to put their results.
Output begin_output(Builder &builder, const Job &job,
                    Indirect indirect = Indirect::kIfAccumulating);

// Adds the launch that moves an indirect output's accumulators into `out`, and does nothing for a
// direct one. `offsets` are those of the groups, and are needed only for an output by place.
void finish_output(Builder &builder, const Job &job, const Output &output,
                   const Values &offsets = {});

} // namespace gr
