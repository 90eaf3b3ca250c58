/* A plain model of a table, against which jobs on the real one are judged.
 *
 * A model's keys come from a fixed list, called its universe. It has a row and a flag for each, so
 * it needs no hashing: a job comes with the number in that list of each of its ids. */
#ifndef GR_TESTS_CONFORMANCE_MODEL_H
#define GR_TESTS_CONFORMANCE_MODEL_H

#include "tests/conformance/elements.h"

enum { GR_MOVE_TABLES = 4 };

typedef struct gr_model {
    gpureduce_array rows; /* one for each key of the universe */
    int64_t *keys;
    bool *present;
    uint64_t count, max_rows;
} gr_model;

/* One job. Its arrays other than tables are in host memory, at their `data`. */
typedef struct gr_move {
    gpureduce_job job;
    gr_model *models[GR_MOVE_TABLES]; /* of the job's table, or of each table of a lookup */
    uint64_t *numbers;                /* of each id, in the universe of its table */
    char complaint[300];
} gr_move;

typedef struct gr_outcome {
    gpureduce_status status;
    gpureduce_fault fault; /* if the status is GPUREDUCE_BAD_DATA */
} gr_outcome;

/* How the move must end, given the models as they are. */
gr_outcome gr_model_predict(const gr_move *move);

/* For a move that has succeeded: makes its change to the model, or complains of a wrong result. */
void gr_model_follow(gr_move *move);

#endif
