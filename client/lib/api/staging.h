/* Staging: giving the arrays of a job that lie in ordinary memory a stand-in that the daemon can
 * reach.
 *
 * A small array is copied to a lease of pinned memory. A large one is streamed to or from a device
 * buffer that lasts as long as the job, so the job is still one atomic step. If the device has no
 * room for it, a large array is pinned whole instead.
 */
#ifndef GR_CLIENT_LIB_API_STAGING_H
#define GR_CLIENT_LIB_API_STAGING_H

#include "client/lib/link/state.h"

/* Points each array of a located job that lies in no buffer at a stand-in, and copies those that
 * the job reads. A small `out` is left to come back inline. `*staging` stays NULL if there are no
 * such arrays; otherwise it must be freed, even after a failure. */
gpureduce_status gr_staging_begin(gpureduce_client *client, gr_job *job, gr_staging **staging);

/* Copies the outputs of a job that has succeeded to the caller's memory. After GPUREDUCE_TIMEOUT it
 * can be called again. `timeout_ms` is that of the wait. */
gpureduce_status gr_staging_deliver(gpureduce_client *client, gr_staging *staging,
                                    int64_t timeout_ms);

/* Frees the buffers that were made for this job alone, which is safe while the job runs. `staging`
 * may be NULL. What remains is freed by gr_staging_end(). */
void gr_staging_free_buffers(gr_staging *staging);

#endif
