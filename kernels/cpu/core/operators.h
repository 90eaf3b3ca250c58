/* An operator is three steps: fold a block of rows, combine two such results, and finish. Its
 * identity is a result that has counted no rows. */
#ifndef GR_KERNELS_CPU_CORE_OPERATORS_H
#define GR_KERNELS_CPU_CORE_OPERATORS_H

#include "kernels/cpu/core/row_reader.h"

/* The fold of `count` rows. For each column it has a value in the work type, and perhaps an extra
 * of 8 bytes: a position, a sum of squared deviations or a sum of exponentials. */
typedef struct gr_partial {
    uint64_t count;
    void *values;
    void *extras;
} gr_partial;

typedef struct gr_operator {
    void (*fold)(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows);
    /* Neither is empty, and `later` has the higher positions. */
    void (*combine)(const gr_cpu_run *run, const gr_partial *into, const gr_partial *later,
                    size_t width);
    /* Turns the values of a partial that is not empty into results. May be NULL. */
    void (*finish)(const gr_cpu_run *run, const gr_partial *partial, size_t width);
    gpureduce_dtype extra; /* the type of the extras, if there are any */
} gr_operator;

/* Sum, prod, min or max, as the run's monoid has it. */
extern const gr_operator gr_plain_operator;
/* Leaves the maximum, and the sum of exp(x - maximum). */
extern const gr_operator gr_softmax_operator;

/* Sets the operator and monoid that a job's `op` needs, and the types of the source. */
void gr_choose_operator(gr_cpu_run *run);

/* exp(x - top) of each value, by the maximum of its column. */
void gr_exponentials(const gr_cpu_run *run, double *out, const gr_rows *rows, const double *maxima);

void gr_combine(const gr_cpu_run *run, gr_partial *into, const gr_partial *later, size_t width);

/* Folds the rows at `places` into `into`. */
void gr_fold_places(gr_row_reader *reader, gr_range places, gr_partial *into);

#endif
