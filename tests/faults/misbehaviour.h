/* Ways for a client to misbehave. Each goes on until its process is killed. */
#ifndef GR_TESTS_FAULTS_MISBEHAVIOUR_H
#define GR_TESTS_FAULTS_MISBEHAVIOUR_H

#include "tests/faults/workload.h"

#include <stdatomic.h>

typedef struct gr_bad_client {
    const gr_test_daemon *daemon;
    gr_random random;
    atomic_long *repeats; /* counts how often it has misbehaved */
} gr_bad_client;

typedef struct gr_misbehaviour {
    const char *name;
    void (*run)(gr_bad_client *bad);
} gr_misbehaviour;

enum { GR_MISBEHAVIOURS = 10 };
extern const gr_misbehaviour gr_misbehaviours[GR_MISBEHAVIOURS];

#endif
