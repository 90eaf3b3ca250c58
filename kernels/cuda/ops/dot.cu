// TODO
#include "kernels/cuda/ops/ops.cuh"

namespace gr {

void compile_dot(Builder &builder, Job &)
{
    builder.require(false);
}

} // namespace gr
