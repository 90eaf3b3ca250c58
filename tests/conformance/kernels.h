/* One back end's kernels, run in this process. A program links one implementation. */
#ifndef GR_TESTS_CONFORMANCE_KERNELS_H
#define GR_TESTS_CONFORMANCE_KERNELS_H

#include "proto/job/job.h"

/* Zeroed memory that both the test and the kernels can reach. */
void *gr_kernels_allocate(size_t bytes);
void gr_kernels_free(void *memory);

/* Runs a job to its end, without checking it, and returns its fault. */
gpureduce_fault gr_kernels_run(const gpureduce_job *job);

#endif
