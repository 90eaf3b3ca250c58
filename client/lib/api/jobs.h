/* The steps that take a job from the caller's struct to the wire: check it, find the buffers of its
 * arrays, replace those with handles, and send it. */
#ifndef GR_CLIENT_LIB_API_JOBS_H
#define GR_CLIENT_LIB_API_JOBS_H

#include "client/lib/link/state.h"

/* Checks an imported job, and finds the buffer that each of its arrays lies in. If `may_be_inline`
 * is set, `out` may lie in no buffer, and its address is then recorded in `delivery`. */
gpureduce_status gr_job_locate(const gpureduce_client *client, gr_job *job, bool may_be_inline,
                               gr_delivery *delivery);

/* Converts a located job to its wire form, or refuses it if the connected daemon lacks a feature
 * that it needs. `delivery` must describe this job's own result, or be NULL if all the job's arrays
 * lie in buffers. */
gpureduce_status gr_job_to_wire(gpureduce_client *client, gr_job *job, const gr_delivery *delivery);

/* Sends a job, and gives its ticket or waits as gr_ticket_issue() does. With `staged`, its arrays
 * may lie in ordinary memory. */
gpureduce_status gr_job_run(gpureduce_client *client, gr_job *job, bool staged,
                            gpureduce_ticket *ticket);

#endif
