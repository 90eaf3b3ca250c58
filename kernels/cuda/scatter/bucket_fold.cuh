// The last step of a scatter by buckets, which folds each bucket in shared memory.
#pragma once

#include "kernels/cuda/scatter/bucket_pass.cuh"

namespace gr::buckets {

// The most groups that a bucket may have, for a fold of `cols` columns of `dtype` into `output`.
unsigned max_bucket_groups(const Output &output, gpureduce_dtype dtype, uint64_t cols);

// Folds the entries into `groups` groups, of which each bucket has `bucket_groups`. If there are
// several buckets, that is a power of two, and the low bits of a key are its group in the bucket.
void fold_buckets(Builder &builder, const Entries &entries, uint64_t groups, unsigned bucket_groups,
                  const Output &output);

} // namespace gr::buckets
