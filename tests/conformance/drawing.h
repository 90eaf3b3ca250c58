/* The parts from which jobs are drawn. A seed means what it does because of the order in which
 * these take their random numbers, and some tests rely on that to reach their kernels. */
#ifndef GR_TESTS_CONFORMANCE_DRAWING_H
#define GR_TESTS_CONFORMANCE_DRAWING_H

#include "tests/conformance/trial.h"

typedef struct gr_drawing {
    gr_random *random;
    gpureduce_job *job;
    uint64_t budget; /* elements in one array */
    bool large;      /* use most of the budget */
} gr_drawing;

static inline bool gr_one_in(const gr_drawing *draw, uint64_t times)
{
    return gr_random_one_in(draw->random, times);
}

static inline uint64_t gr_row_limit(const gr_drawing *draw, uint64_t cols)
{
    return draw->budget / (cols ? cols : 1);
}

void gr_draw_budget(gr_drawing *draw, uint64_t max_elements);

/* At most `limit` + 1, and with `high`, within a few doublings of it. */
uint64_t gr_draw_size(const gr_drawing *draw, uint64_t limit, bool high);
uint64_t gr_draw_columns(const gr_drawing *draw);
uint64_t gr_draw_rows(const gr_drawing *draw, uint64_t cols);
/* Often few, often about as many as the entries, and sometimes far more. */
uint64_t gr_draw_groups(const gr_drawing *draw, uint64_t entries, uint64_t cols);

gpureduce_dtype gr_draw_dtype(const gr_drawing *draw);
gpureduce_dtype gr_draw_float_dtype(const gr_drawing *draw);
/* A vector of i32 or i64. */
gpureduce_array gr_draw_integers(const gr_drawing *draw, uint64_t rows);

/* These draw fields of the job. */
void gr_draw_x(const gr_drawing *draw);
void gr_draw_segments(const gr_drawing *draw, uint64_t groups);
void gr_draw_flags(const gr_drawing *draw);
void gr_draw_fill(const gr_drawing *draw, bool whole);
void gr_draw_output(const gr_drawing *draw, uint64_t groups);

/* Draws all the inputs of a usual job, and returns the number of groups where they leave it open.
 */
uint64_t gr_draw_inputs(const gr_drawing *draw);

/* Draws whether the trial has a plan, is captured, and so on. */
void gr_draw_manner(const gr_drawing *draw, gr_trial *trial);

/* Draws the manner, and ends the program if the job is not a valid one. */
void gr_finish_trial(const gr_drawing *draw, gr_trial *trial, uint64_t seed);

#endif
