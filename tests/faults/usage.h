/* Measures what a daemon holds, from outside it: by its own gauges, and by what /proc reports. */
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

/* Removes every name, and waits until the daemon counts nothing but the connection that asks. Then
 * it returns the usage. It fails the test if that never happens. */
gr_daemon_usage gr_usage_when_idle(const gr_test_daemon *daemon);

#endif
