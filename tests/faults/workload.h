/* What a well-behaved client does: exercises that use each part of the daemon and check every
 * answer. A wrong answer ends the process. An error is returned, for the caller to judge. */
#ifndef GR_TESTS_FAULTS_WORKLOAD_H
#define GR_TESTS_FAULTS_WORKLOAD_H

#include "tests/support/client.h"
#include "tests/support/random.h"

typedef enum gr_exercise {
    GR_SUM,
    GR_SCATTER,
    GR_BAD_INDEX,
    GR_LARGE_SCAN,
    GR_PIPELINE,
    GR_EXERCISES_WITHOUT_MEMORY, /* those after it make and free buffers */
    GR_PLANNED_SCATTER = GR_EXERCISES_WITHOUT_MEMORY,
    GR_PREPARED_CHAIN,
    GR_NAMED_TOTAL,
    GR_FRESH_MEMORY,
    GR_LIVE_TABLE,
    GR_EXERCISES
} gr_exercise;

typedef struct gr_workload {
    gpureduce_client *client;
    gpureduce_buffer *buffer; /* lasts through restarts of the daemon */
    gr_random random;
    char name[32];
} gr_workload;

/* Call gr_workload_close() after a failure too. Workloads that exist at the same time must have
 * different seeds. */
gpureduce_status gr_workload_open(gr_workload *work, const gpureduce_options *options,
                                  uint64_t seed);
void gr_workload_close(gr_workload *work);

/* Runs one exercise. No request is left in flight, even if it fails. */
gpureduce_status gr_workload_run(gr_workload *work, gr_exercise exercise);

/* Runs the exercises below `end`, and stops at the first that fails. */
gpureduce_status gr_workload_round(gr_workload *work, gr_exercise end);

/* Returns a job on new device arrays that has to sort its index. It needs about 16 bytes of scratch
 * memory for each entry. */
gpureduce_job gr_large_scratch_job(gpureduce_client *client, uint64_t entries);

/* Connects to the daemon and runs a whole round, which must succeed. */
void gr_workload_prove(const gr_test_daemon *daemon);

#endif
