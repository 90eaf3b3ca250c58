/* A pending request is one that cannot be answered at once. A job, or a run of a prepared chain,
 * waits for its task to end, and for a keyed table to grow if it finds that full. create.h and
 * snapshots.h start the other kinds.
 *
 * Each pending request is answered exactly once. If a function that starts one fails, nothing has
 * been sent, and its caller sends the error. */
#ifndef GR_SERVER_RPC_PENDING_H
#define GR_SERVER_RPC_PENDING_H

#include "server/rpc/peer.h"
#include "server/schedule/prepared.h"

/* Starts the peer's `last_job`, which must have passed gr_bind_check_job(). */
gpureduce_status gr_pending_start_job(const gr_reply_to *reply_to, gr_error *error);

/* Does the same for a job that the repeat cache has recognised, and which therefore has no tables.
 * The peer keeps the request's struct when it has ended, so that a later repeat need not copy and
 * bind the job. Like a prepared chain, such a struct holds no buffer, and runs again only if
 * gr_bind_is_current() allows it. */
gpureduce_status gr_pending_repeat_job(const gr_reply_to *reply_to, gr_error *error);

/* Makes sure that no binding made so far runs again, even if its request has not ended yet. This
 * must be called when the peer's `last_job` changes, and when its connection closes. */
void gr_pending_forget_bindings(gr_peer *peer);

gpureduce_status gr_pending_start_run(const gr_reply_to *reply_to, gr_prepared *prepared,
                                      gr_error *error);

/* The scheduler's callback for a task that has ended. It answers the task's request, unless that
 * has to wait for a table to grow. */
bool gr_pending_task_ended(gr_queued_task *queued);

/* A connection queue's `holds_back`: a write waits for a growth of its table that is in progress.
 */
bool gr_pending_join_growth(gr_queued_task *queued);

/* Cancels the peer's oldest pending request with this id, if there is one. A request whose slice is
 * running is answered only after that slice, and may still succeed. */
void gr_pending_cancel(gr_peer *peer, uint32_t id);
void gr_pending_cancel_all(gr_peer *peer);

/* Answers all the peer's pending requests with `error`, and drops its connection. This is for a
 * failed device, which may still write to the requests' memory, so none of that is freed. */
void gr_pending_fail_all(gr_peer *peer, const gr_error *error);

/* Frees the structs that were kept for reuse. */
void gr_pending_free_spares(gr_service *service);

#endif
