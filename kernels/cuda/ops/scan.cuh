// The part of `scan` that the daemon's mailbox kernel shares.
#pragma once

#include "kernels/cuda/core/flat_scan.cuh"

namespace gr {

// The arguments for the running sum of the job's x as a flat array, without regard to offsets,
// lengths or direction.
ScanArgs scan_args(const Job &job);

} // namespace gr
