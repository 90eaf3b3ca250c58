/* How --missing skip keeps the gaps in a text out of a fold.
 *
 * A job skips NaN, but whole numbers have none, and an f64 would round the large ones. So a fold
 * that has an identity gets that in each gap. One that only compares or selects values gets an f64
 * code for each, which sorts as the value does, and NaN in the gaps. The other folds convert whole
 * numbers to f64 in any case, or only count them.
 */
#ifndef GR_CLIENT_CLI_COMMANDS_GAPS_H
#define GR_CLIENT_CLI_COMMANDS_GAPS_H

#include "client/cli/formats/element.h"

typedef struct gr_gaps {
    gpureduce_dtype dtype; /* The type as which the values are read. */
    gr_value stand_in;     /* What a gap is read as. */
    bool needs_codes;
    int64_t lowest; /* The value that has the lowest code. */
} gr_gaps;

/* Chooses how a job is to skip the gaps among values of this type. Of the job's arrays, it asks
 * only whether there are weights. */
gr_gaps gr_gaps_choose(const gpureduce_job *job, gpureduce_dtype dtype);

/* Takes the values as they were read, and once more as f64 with NaN in the gaps. It replaces the
 * latter with their codes. */
bool gr_gaps_encode(gr_gaps *gaps, const gpureduce_array *values, const gpureduce_array *reals);

/* Returns whether the results of this fold are codes too. The job's `fill` must then be NaN. */
bool gr_gaps_gives_codes(const gr_gaps *gaps, gpureduce_operator op);

/* Returns the value that a code stands for, or `fill` for NaN. */
gr_value gr_gaps_decode(const gr_gaps *gaps, double code, double fill);

/* Decodes a result into an array of the values' type, in which `fill` has its usual meaning. */
bool gr_gaps_decode_all(const gr_gaps *gaps, const gpureduce_array *codes, double fill,
                        const gpureduce_array *values);

#endif
