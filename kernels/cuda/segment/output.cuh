// Directing a job's results to its `out`, either at once or by way of accumulators in scratch
// memory.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// The new value of an element of `out` that held `held`, when `acc` is accumulated into it.
template <class Op, class A = typename Op::Value>
__device__ inline A accumulated(const OpParams &params, A held, A acc)
{
    if (std::is_same_v<Op, Sum<A>> && acc == 0)
        return held; // Adding zero would turn a held -0 into +0.
    return Op::value_of(params, Op::combine(Op::lift(params, held, 0), acc));
}

// When kernels write accumulators to scratch memory, for finish_output() to turn into `out`.
enum class Indirect : uint8_t {
    kIfAccumulating, // Only for GPUREDUCE_ACCUMULATE, where a job that fails must change nothing.
    kAlways
};

// Returns where the job's kernels are to put their results.
Output begin_output(Builder &builder, const Job &job,
                    Indirect indirect = Indirect::kIfAccumulating);

// Adds the launch that moves an indirect output's accumulators into `out`, and does nothing for a
// direct one.
void finish_output(Builder &builder, const Job &job, Output output);

} // namespace gr
