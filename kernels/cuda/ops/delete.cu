#include "kernels/cuda/ops/ops.cuh"

namespace gr {

void compile_delete(Builder &builder, Job &)
{
    builder.require(false); // TODO
}

} // namespace gr
