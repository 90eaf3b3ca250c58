/* A back end without threads, so that a script decides what ends when. It runs the CPU kernels one
 * part to a slice, and aborts if the scheduler breaks a promise of server/backend/backend.h. */
#ifndef GR_TESTS_FUZZ_STEPPER_H
#define GR_TESTS_FUZZ_STEPPER_H

#include "server/backend/backend.h"

gpureduce_status gr_stepper_new(const gr_backend_config *config, gr_backend **backend,
                                gr_error *error);

/* Runs a slice of the task that `choice` picks, if any is in flight. */
void gr_stepper_step(gr_backend *backend, unsigned choice);

#endif
