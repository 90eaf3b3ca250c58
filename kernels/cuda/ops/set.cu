#include "kernels/cuda/ops/ops.cuh"

namespace gr {

void compile_set(Builder &builder, Job &)
{
    builder.require(false); // TODO
}

} // namespace gr
