// The entry point of each operation. It adds to `builder` the launches of a job that has been
// checked, and whose inputs have been staged as compile.cu describes. It may stage more of them.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

#define GR_OPERATION(NAME, name, ...) void compile_##name(Builder &builder, Job &job);
#include "proto/job/operations.def"
#undef GR_OPERATION

} // namespace gr
