/* Ways for a client to misbehave. Each goes on until its process is killed. */
#ifndef GR_TESTS_FAULTS_MISCHIEF_H
#define GR_TESTS_FAULTS_MISCHIEF_H

#include "tests/faults/workload.h"

#include <stdatomic.h>

typedef struct gr_rascal {
    const gr_test_daemon *daemon;
    gr_random random;
    atomic_long *deeds; /* counts each time that it has done its thing */
} gr_rascal;

typedef struct gr_mischief {
    const char *name;
    void (*make)(gr_rascal *rascal);
} gr_mischief;

enum { GR_MISCHIEFS = 8 };
extern const gr_mischief gr_mischiefs[GR_MISCHIEFS];

#endif
