/* What a job must give. It shares no code with the kernels. */
#ifndef GR_TESTS_CONFORMANCE_REFERENCE_H
#define GR_TESTS_CONFORMANCE_REFERENCE_H

#include "tests/conformance/trial.h"

/* A size that is not negative, rounded up to a multiple of the job's `pad_to`. */
static inline __int128 gr_padded(const gpureduce_job *job, __int128 size)
{
    return job->pad_to && size % job->pad_to ? size - size % job->pad_to + job->pad_to : size;
}

/* The fault that the data in `before` must raise, if any. */
gpureduce_fault gr_reference_fault(const gr_trial *trial);

/* For a trial without a fault: complains of the elements in `after` that are wrong. */
void gr_reference_compare(gr_trial *trial);

/* Complains of anything wrong with a trial that has run: its status, fault, results, inputs or
 * fences. A `repeat` ran on the data of round 0, and must give the same bits. */
void gr_judge(gr_trial *trial, bool repeat);

#endif
