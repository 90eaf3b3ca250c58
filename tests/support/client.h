/* What tests need of libgpureduce. A failure is printed and ends the test with status 1. */
#ifndef GR_TESTS_SUPPORT_CLIENT_H
#define GR_TESTS_SUPPORT_CLIENT_H

#include "tests/support/daemon.h"

#include <gpureduce/client.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `flags` are those of gpureduce_options. */
gpureduce_client *gr_test_connect(const gr_test_daemon *daemon, uint32_t flags);

/* The sum of the counters with this name, whatever their labels. There must be one. */
double gr_test_counter(gpureduce_client *client, const char *name);

#ifdef __cplusplus
}
#endif

#endif
