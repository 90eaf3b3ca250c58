/* The reduction operators. Each has three steps: fold a block of rows into a partial result,
 * combine two partial results, and turn the last one into the final value. A partial result with a
 * count of zero serves as the identity. */
#ifndef GR_KERNELS_CPU_CORE_OPERATORS_H
#define GR_KERNELS_CPU_CORE_OPERATORS_H

#include "kernels/cpu/core/row_reader.h"
#include "kernels/cpu/core/rows.h"

/* The partial result of `count` rows. For each column it has a value in the work type. Some
 * operators also keep an 8-byte extra value for each column: the position of the minimum or
 * maximum, the sum of squared deviations, or the sum of exponentials. Only
 * gr_skipping_operator uses `numbers`. */
typedef struct gr_partial {
    uint64_t count;
    void *values;
    void *extras;
    uint64_t *numbers; /* for each column, how many of its values were not NaN */
} gr_partial;

typedef struct gr_operator {
    void (*fold)(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows);
    /* Neither partial result is empty, and the rows of `later` come after those of `into`. */
    void (*combine)(const gr_cpu_run *run, const gr_partial *into, const gr_partial *later,
                    size_t width);
    /* Turns the values of a non-empty partial result into final results. May be NULL. */
    void (*finish)(const gr_cpu_run *run, const gr_partial *partial, size_t width);
    gpureduce_dtype extra; /* the type of the extra values, or GPUREDUCE_NONE */
} gr_operator;

/* Folds with the run's monoid alone, which gives sum, prod, min or max. */
extern const gr_operator gr_plain_operator;
/* Gives the maximum as its value, and the sum of exp(x - maximum) as its extra value. */
extern const gr_operator gr_softmax_operator;

/* Leaves NaN out, and has `run->fold_numbers` fold the other values of each column. */
extern const gr_operator gr_skipping_operator;

/* Sets the run's operator and monoid, and its product and work types, from the job's `op` and
 * type. */
void gr_choose_operator(gr_cpu_run *run);

/* Subtracts a row from every row of a block that has the shape of `rows`. */
void gr_subtract_row(double *out, const double *values, const double *row, const gr_rows *rows);

/* Writes exp(x - maximum) for each value, where `maxima` has the maximum of each column. */
void gr_exponentials(const gr_cpu_run *run, double *out, const gr_rows *rows, const double *maxima);

/* Combines `later` into `into`. Either may be empty. */
void gr_combine(const gr_cpu_run *run, const gr_operator *fold, gr_partial *into,
                const gr_partial *later, size_t width);

/* Turns a partial result, which may be empty, into final results. */
static inline void gr_finish(const gr_cpu_run *run, const gr_operator *fold,
                             const gr_partial *partial, size_t width)
{
    if (partial->count) {
        if (fold->finish)
            fold->finish(run, partial, width);
        return;
    }
    gr_repeat(partial->values, &run->output.empty, gr_dtype_size(run->source.work), width);
    if (run->output.extras.dtype)
        gr_repeat(partial->extras, &(int64_t){-1}, sizeof(int64_t), width);
}

/* Folds the rows at `places` into `into`. */
void gr_fold_places(gr_row_reader *reader, gr_range places, gr_partial *into);

#endif
