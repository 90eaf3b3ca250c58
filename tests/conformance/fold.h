/* The operators, computed plainly in long double, each with the bound that docs/results.md states.
 */
#ifndef GR_TESTS_CONFORMANCE_FOLD_H
#define GR_TESTS_CONFORMANCE_FOLD_H

#include "tests/conformance/elements.h"

/* A result is right if it lies between `low` and `high`, each rounded to the result's type. If
 * `value` is NaN, only NaN is right; otherwise NaN is wrong. */
typedef struct gr_answer {
    long double value, low, high;
    bool open; /* no result is promised: the order of a product decides whether it overflows */
} gr_answer;

typedef struct gr_rules {
    gpureduce_operator op;
    gpureduce_dtype dtype; /* of the values */
    uint32_t ddof;
    bool weighted;
    bool any_order; /* a sum need not be blocked */
    bool paired;    /* the values are the products of a `dot` */
} gr_rules;

/* A running sum, mean, product or extreme. */
typedef struct gr_tally {
    const gr_rules *rules;
    uint64_t count;
    uint64_t wrapped;         /* an integer sum or product */
    long double value;        /* of the finite values, for a sum or product */
    long double lost;         /* what a sum has rounded away */
    long double size;         /* the sum of magnitudes, or the product of those above 1 */
    long double smallness;    /* the product of magnitudes below 1 */
    double special;           /* the sum or product of the infinities and NaNs */
    uint64_t inexact, winner; /* values that may cause rounding; which value is the extreme */
} gr_tally;

gr_answer gr_exactly(long double value);

/* Whether a result of this type is right. */
bool gr_agrees(gpureduce_dtype dtype, long double got, const gr_answer *wanted);

/* The value of an entry with this weight. */
long double gr_weigh(const gr_rules *rules, long double weight, long double x);

gr_tally gr_tally_start(const gr_rules *rules);
void gr_tally_add(gr_tally *tally, long double value);
gr_answer gr_tally_answer(const gr_tally *tally);

/* Any operator over one or more values. argmin and argmax give the extreme itself, and `winner`
 * says which of the values that is, as it does for first and last. */
gr_answer gr_fold(const gr_rules *rules, const long double *values, uint64_t count,
                  uint64_t *winner);

/* What softmax and logsumexp know of a group. */
typedef struct gr_exponentials {
    long double greatest, sum, error;
} gr_exponentials;

gr_exponentials gr_exponentials_of(const gr_rules *rules, const long double *values,
                                   uint64_t count);
/* `flags` are those of the job. */
gr_answer gr_softmax(const gr_rules *rules, const gr_exponentials *group, long double value,
                     uint32_t flags);

#endif
