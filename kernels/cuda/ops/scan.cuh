// The part of `scan` that the daemon's mailbox kernel shares.
#pragma once

#include "kernels/cuda/core/flat_scan.cuh"

namespace gr {

// The arguments that scan the job's x as a flat array, without regard to offsets or lengths.
ScanArgs scan_args(const Job &job);

} // namespace gr
