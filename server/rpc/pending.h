/* Calls: the requests that cannot be answered at once. A job or a run waits for the scheduler, a
 * new buffer for a worker thread, and a plan for both. Each is answered exactly once.
 *
 * A function that starts a call and fails has not replied. */
#ifndef GR_SERVER_RPC_PENDING_H
#define GR_SERVER_RPC_PENDING_H

#include "server/rpc/connection.h"

/* `job` has passed gr_chain_check(). */
gpureduce_status gr_pending_start_job(const gr_reply_to *reply_to, const gpureduce_job *job,
                                      gr_error *error);
gpureduce_status gr_pending_start_run(const gr_reply_to *reply_to, gr_prepared *prepared,
                                      gr_error *error);
gpureduce_status gr_pending_start_plan(const gr_reply_to *reply_to, const gr_request *request,
                                       gr_error *error);

/* Takes `source->fd` on success. */
gpureduce_status gr_pending_start_buffer(const gr_reply_to *reply_to, gr_buffer_source *source,
                                         gr_error *error);

/* For gr_scheduler.ended. */
void gr_pending_task_ended(gr_queued_task *queued);

void gr_pending_cancel(gr_connection *connection, uint32_t id);
void gr_pending_cancel_all(gr_connection *connection);

/* Answers every call with `error` and ends the connection, leaving the calls' memory alone. */
void gr_pending_fail_all(gr_connection *connection, const gr_error *error);

void gr_pending_free_spares(gr_server *server);

static inline gr_view gr_view_of(gr_connection *connection)
{
    gr_server *server = connection->server;
    return (gr_view){&connection->handles, &server->names, &server->slots,
                     connection->account->uid};
}

#endif
