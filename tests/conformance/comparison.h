/* Compares the elements of a job's outputs with what the reference expects of them. */
#ifndef GR_TESTS_CONFORMANCE_COMPARISON_H
#define GR_TESTS_CONFORMANCE_COMPARISON_H

#include "tests/conformance/fold.h"
#include "tests/conformance/grouping.h"

/* Where a value comes from: the position that argmax would give for it, and its element of x. */
typedef struct gr_origin {
    uint64_t position, element;
} gr_origin;

typedef struct gr_comparison {
    gpureduce_job given, got; /* the job in the image before and after it ran */
    gr_rules rules;
    unsigned out_field; /* where the folds are */

    /* The values that have been listed for one result. */
    long double *values;
    gr_origin *origins;
    uint64_t count, room;

    uint64_t wrong;
    /* The lowest wrong element of the first output that has one, and the highest. */
    unsigned field;
    uint64_t first, last;
    gr_answer wanted;
} gr_comparison;

/* Sets `given` and its rules. */
void gr_comparison_start(gr_comparison *check, const gpureduce_job *given, bool planned);
void gr_comparison_free(gr_comparison *check);

void gr_expect(gr_comparison *check, unsigned field, uint64_t at, gr_answer wanted);
/* Expects the bits of an element of `from`. */
void gr_expect_copy(gr_comparison *check, unsigned field, uint64_t at, const gpureduce_array *from,
                    uint64_t source);
void gr_expect_filled_row(gr_comparison *check, uint64_t row);

/* Adds a value to the list, unless it is a NaN that the job skips. */
void gr_list_value(gr_comparison *check, long double value, gr_origin origin);
/* Does that for each value of one line of x. */
void gr_list_line(gr_comparison *check, const gr_axis *way, uint64_t line);
/* These expect the fold of the list in one element, or its softmax, and then empty the list. */
void gr_expect_fold(gr_comparison *check, uint64_t at);
void gr_expect_softmax(gr_comparison *check);

/* Compare the results of one column of a group, and of all its columns. */
void gr_compare_cell(gr_comparison *check, const gr_grouping *sorted, uint64_t group,
                     uint64_t column);
void gr_compare_group(gr_comparison *check, const gr_grouping *sorted, uint64_t group);

void gr_complain_of_results(gr_trial *trial, const gr_comparison *check);

/* These are in reference_keys.c. */
void gr_compare_groupby(gr_comparison *check);
void gr_compare_topk(gr_comparison *check);
void gr_compare_route(gr_comparison *check);
void gr_compare_dot(gr_comparison *check);

#endif
