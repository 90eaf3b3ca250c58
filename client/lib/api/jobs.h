/* A job's way from the caller's struct to the wire: check, locate, translate, send. */
#ifndef GR_CLIENT_LIB_API_JOBS_H
#define GR_CLIENT_LIB_API_JOBS_H

#include "client/lib/link/state.h"

/* Checks an imported job, and finds the buffers of its arrays. An `out` that lies in none, and
 * `may_be_inline`, is entered in `delivery` instead. */
gpureduce_status gr_job_locate(const gpureduce_client *client, gpureduce_job *job,
                               bool may_be_inline, gr_delivery *delivery);

/* Puts a located job in its form for the wire. `delivery` is that of this job alone, or NULL if all
 * its arrays lie in buffers. */
gpureduce_status gr_job_to_wire(gpureduce_client *client, gpureduce_job *job,
                                const gr_delivery *delivery);

/* Both of those, then sends it. `delivery` starts as zeros, unless the result is staged. */
gpureduce_status gr_job_start(gpureduce_client *client, gpureduce_job *job, gr_delivery *delivery,
                              gr_pending_call **call);

#endif
