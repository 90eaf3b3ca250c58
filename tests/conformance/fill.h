/* What the files that draw a trial's data share. */
#ifndef GR_TESTS_CONFORMANCE_FILL_H
#define GR_TESTS_CONFORMANCE_FILL_H

#include "tests/conformance/trial.h"

typedef enum gr_spread_kind {
    UNIFORM,
    SKEWED,
    SORTED,
    EQUAL,
    RUNS,
    CYCLIC,
    BLOCKS,
    ENDS
} gr_spread_kind;

/* How `entries` entries fall into `groups` groups. */
typedef struct gr_spread {
    gr_spread_kind kind;
    uint64_t entries, groups, current;
    unsigned run_bits;
} gr_spread;

typedef enum gr_style { WHOLE, TIES, NEGATIVE, RAMP, REAL, POSITIVE, SHIFTED, WIDE } gr_style;

gr_spread gr_draw_spread(gr_trial *trial, gr_random *random, uint64_t entries, uint64_t groups);
uint64_t gr_next_group(gr_spread *from, gr_random *random, uint64_t entry);

/* Often the first or the last. */
uint64_t gr_draw_position(gr_random *random, uint64_t count);

/* Fills one of the job's arrays with values that suit its operator. */
void gr_fill_values(gr_trial *trial, gr_random *random, const gpureduce_job *job,
                    const gpureduce_array *array, gr_style kind);

/* Fill the `inputs` of a groupby, and the `inputs` and x of a histogramdd. */
void gr_fill_groupby(gr_trial *trial, gr_random *random, const gpureduce_job *job, gr_style kind);
void gr_fill_grid(gr_trial *trial, gr_random *random, const gpureduce_job *job);

#endif
