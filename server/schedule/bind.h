/* Binding turns a job as a client sent it into a step that a back end can run. Each handle is
 * replaced by an address, after the array's range, its type and the client's rights have been
 * checked. Back ends trust the addresses that they are given, so this is what keeps clients' memory
 * apart. */
#ifndef GR_SERVER_SCHEDULE_BIND_H
#define GR_SERVER_SCHEDULE_BIND_H

#include "server/schedule/chain.h"
#include "server/store/handles.h"
#include "server/store/reply_slots.h"

/* What binding needs to know about the client that sent a job. */
typedef struct gr_bind_context {
    gr_handles *handles;
    gr_names *names;
    gr_reply_slots *reply_slots;
    uid_t uid;
} gr_bind_context;

/* Makes the checks on a job that do not depend on its buffers. */
gpureduce_status gr_bind_check_job(const gr_job *job, gr_error *error);

/* Binds a job that has passed gr_bind_check_job(), and appends it to the chain. Only the `last`
 * step may have an inline result. After a failure the chain can only be freed. */
gpureduce_status gr_bind_job(gr_chain *chain, const gr_bind_context *context, const gr_job *job,
                             bool last, gr_error *error);

/* Takes a slot for the inline result of the chain's `last` step, if it has one. Binding does that
 * itself, so this is for a chain that has given its slot back and is to run again. */
gpureduce_status gr_bind_reply_slot(gr_chain *chain, const gr_bind_context *context, gr_job *last,
                                    gr_error *error);

/* Gives an empty chain one step, which sorts `request->index` into a plan. The plan's buffer is
 * created later, and the step cannot run until gr_bind_new_output() has been given it. */
gpureduce_status gr_bind_plan(gr_chain *chain, const gr_bind_context *context,
                              const gr_request *request, gr_error *error);

/* Makes a new buffer the `out` of the chain's only step. */
gpureduce_status gr_bind_new_output(gr_chain *chain, gr_buffer *buffer, gr_error *error);

/* Returns the lock of one operand of a bound step, or NULL if that operand lies in no buffer. */
const gr_range_lock *gr_bind_find_lock(const gr_chain *chain, size_t step, gr_role role,
                                       unsigned number);

/* Returns true if every handle still leads to the buffer that it was bound to, so that the chain's
 * addresses are still valid. */
bool gr_bind_is_current(const gr_chain *chain, const gr_bind_context *context);

#endif
