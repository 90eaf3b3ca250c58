// `set`, which overwrites the rows that an index names. Of repeated ids, the last wins.
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/encode.cuh"
#include "kernels/cuda/table/write.cuh"

namespace gr {

void compile_set(Builder &builder, Job &job)
{
    builder.watch_faults();
    Ids ids = ids_of(builder, job);
    Values rows = encode_rows(builder, job, ids);
    commit_write(builder, job, ids, plan_write(builder, job, ids, Leader::kLast), rows);
}

} // namespace gr
