/* Draws requests that a daemon would mostly accept, on a connection whose first handle is a host
 * buffer of GR_FUZZ_BUFFER bytes and whose second is a device buffer of the same size. Its
 * third is the name that the second is given, and its fourth a keyed table. */
#ifndef GR_TESTS_FUZZ_REQUESTS_H
#define GR_TESTS_FUZZ_REQUESTS_H

#include "proto/wire/message.h"
#include "tests/conformance/trial.h"

enum { GR_FUZZ_BUFFER = 32768, GR_FUZZ_CHAIN = 3, GR_FUZZ_TABLES = 3, GR_FUZZ_IDS = 8 };

typedef struct gr_drawn {
    gr_request request;
    gpureduce_job jobs[GR_FUZZ_CHAIN];
    gpureduce_array tables[GR_FUZZ_CHAIN][GR_FUZZ_TABLES];
    gr_trial trial; /* of the last job, with data that suits it; the caller releases it */
} gr_drawn;

/* What the jobs of tables expect at the end of the host buffer. */
typedef struct gr_fuzz_bags {
    int32_t ids[GR_FUZZ_IDS];
    int32_t lengths[GR_FUZZ_TABLES];
} gr_fuzz_bags;

enum { GR_FUZZ_BAGS_OFFSET = GR_FUZZ_BUFFER - sizeof(gr_fuzz_bags) };

gr_fuzz_bags gr_draw_bags(gr_random *random);

void gr_draw_request(gr_random *random, gr_method method, gr_drawn *drawn);

#endif
