/* What tests need of libgpureduce. A failure is printed and ends the test with status 1. */
#ifndef GR_TESTS_SUPPORT_CLIENT_H
#define GR_TESTS_SUPPORT_CLIENT_H

#include "tests/support/daemon.h"

#include <gpureduce/client.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Requires this status, or success, of the call that did `what`. */
void gr_test_expect(gpureduce_status found, gpureduce_status wanted, const char *what);
void gr_must(gpureduce_status status, const char *what);

/* `flags` are those of gpureduce_options. */
gpureduce_client *gr_test_connect(const gr_test_daemon *daemon, uint32_t flags);

/* The sum of the counters with this name, whatever their labels. There must be one. */
double gr_test_counter(gpureduce_client *client, const char *name);

/* Waits until that sum has fallen to `most` or below. */
void gr_test_await_counter(gpureduce_client *client, const char *name, double most);

#ifdef __cplusplus
}
#endif

#endif
