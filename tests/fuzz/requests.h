/* Draws requests that a daemon would mostly accept, on a connection whose first handle is a host
 * buffer of GR_FUZZ_BUFFER bytes and whose second is a device buffer of the same size. */
#ifndef GR_TESTS_FUZZ_REQUESTS_H
#define GR_TESTS_FUZZ_REQUESTS_H

#include "proto/wire/message.h"
#include "tests/conformance/trial.h"

enum { GR_FUZZ_BUFFER = 32768, GR_FUZZ_CHAIN = 3 };

typedef struct gr_drawn {
    gr_request request;
    gpureduce_job jobs[GR_FUZZ_CHAIN];
    gr_trial trial; /* of the last job, with data that suits it; the caller releases it */
} gr_drawn;

void gr_draw_request(gr_random *random, gr_method method, gr_drawn *drawn);

#endif
