/* Looks at a daemon from outside: what it counts, and what the system says that it holds. */
#ifndef GR_TESTS_FAULTS_USAGE_H
#define GR_TESTS_FAULTS_USAGE_H

#include "tests/support/client.h"
#include "tests/support/clock.h"
#include "tests/support/descriptors.h"

typedef struct gr_daemon_usage {
    long descriptors;
    long shared_mappings; /* of memfds */
    long resident_kib;
    double scratch_bytes;
} gr_daemon_usage;

/* Removes every name, and waits for the daemon to count nothing but the asking connection. Ends
 * the process if it never does. */
gr_daemon_usage gr_usage_when_idle(const gr_test_daemon *daemon);

#endif
