/* The count of passes and failures, with a few failures of each kind printed in full. */
#ifndef GR_TESTS_CONFORMANCE_SCORE_H
#define GR_TESTS_CONFORMANCE_SCORE_H

#include "tests/conformance/trial.h"

typedef struct gr_operation_score {
    uint64_t passed, failed, refused, shown, crashes;
    uint64_t failed_by_operator[GR_OPERATOR_COUNT];
    uint64_t failed_by_dtype[GPUREDUCE_INT4 + 1];
} gr_operation_score;

typedef struct gr_score {
    gr_operation_score operations[GR_OPERATION_LIMIT];
} gr_score;

void gr_score_print_trial(const char *prefix, const gr_trial *trial);

/* Prints at most `show` failures of one operation. */
void gr_score_add(gr_score *score, const gr_trial *trial, uint64_t show);

/* Prints the table, and returns whether some trials ran and all passed. */
bool gr_score_report(const gr_score *score);

#endif
