// `copy`, which with GPUREDUCE_RESET also zeroes its source once that has been read.
#include "kernels/cuda/core/device_copy.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {

void compile_copy(Builder &builder, Job &job)
{
    Values x = job.values(GR_X);
    copy(builder, job.values(GR_OUT), x, gr_array_elements(&job.x));
    if (job.has(GPUREDUCE_RESET)) {
        builder.begin_commit();
        builder.clear(x.data, gr_array_bytes(&job.x), x.on_host);
    }
}

} // namespace gr
