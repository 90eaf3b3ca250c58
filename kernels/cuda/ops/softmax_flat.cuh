// The softmax of contiguous groups of one column, which reads most groups only once.
#pragma once

#include "kernels/cuda/ops/softmax_tiles.cuh"

namespace gr {

// There must be at least one group and one entry. Groups without offsets all have the same length.
// Offsets that are unchecked are checked by the same launch. Only the groups in `left` are taken.
void softmax_flat(Builder &builder, const Job &job, const Groups &groups,
                  const Leftovers &left = {});

} // namespace gr
