/* An exercise on one keyed table that all workloads share. */
#ifndef GR_TESTS_FAULTS_LIVE_TABLE_H
#define GR_TESTS_FAULTS_LIVE_TABLE_H

#include "tests/support/client.h"
#include "tests/support/random.h"

enum {
    GR_LIVE_GROUPS = 64, /* in one job */
    GR_LIVE_KEYS = 32,   /* in one group */
    GR_LIVE_WIDTH = 4
};

/* The arrays of the exercise, which must lie in a host buffer. */
typedef struct gr_live_arrays {
    uint64_t keys[GR_LIVE_GROUPS * GR_LIVE_KEYS];
    float rows[GR_LIVE_GROUPS * GR_LIVE_KEYS * GR_LIVE_WIDTH];
} gr_live_arrays;

/* Makes the table if it is absent, changes some rows, and checks that others are whole. */
gpureduce_status gr_live_table_exercise(gpureduce_client *client, gr_random *random,
                                        gr_live_arrays *arrays);

#endif
