/* What a job must give. It shares no code with the kernels. */
#ifndef GR_TESTS_CONFORMANCE_REFERENCE_H
#define GR_TESTS_CONFORMANCE_REFERENCE_H

#include "tests/conformance/trial.h"

/* The fault that the data in `before` must raise, if any. */
gpureduce_fault gr_reference_fault(const gr_trial *trial);

/* For a trial without a fault: complains of the elements in `after` that are wrong. */
void gr_reference_compare(gr_trial *trial);

/* Complains of anything wrong with a trial that has run: its status, fault, results, inputs or
 * fences. A `repeat` ran on the data of round 0, and must give the same bits. */
void gr_judge(gr_trial *trial, bool repeat);

#endif
