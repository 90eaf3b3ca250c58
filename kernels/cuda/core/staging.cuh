// Staging an input copies it into scratch memory, where it is quick to read and no client can
// reach. Throughout, `number` picks one array of a role that has a list.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Larger host arrays are read in place, so that they may exceed the device's memory.
constexpr uint64_t kMaxStagedBytes = uint64_t{128} << 20;

// Points the job at an array in scratch memory, which has the shape of the one that it replaces.
void substitute(Job &job, gr_role role, const Values &values, unsigned number = 0);

// Stages an input, and points the job at the copy.
void stage(Builder &builder, Job &job, gr_role role, unsigned number = 0);

// The same, if the input is in host memory and has at most kMaxStagedBytes.
void stage_if_on_host(Builder &builder, Job &job, gr_role role, unsigned number = 0);

// Returns an input for kernels that read it more than once and must see the same values each time.
// That is a copy if a client could rewrite the array during the job, and otherwise the array
// itself.
Values snapshot(Builder &builder, const Job &job, gr_role role, unsigned number = 0);

// Takes the scratch memory that snapshot() would take, but copies nothing. A path that is chosen by
// alignment calls this, because a job's scratch size must not depend on its addresses.
void reserve_snapshot(Builder &builder, const Job &job, gr_role role, unsigned number = 0);

} // namespace gr
