/* From jobs as a client sent them to steps that a back end can run: handles become addresses, once
 * every range, type and right has been checked. */
#ifndef GR_SERVER_SCHEDULE_BIND_H
#define GR_SERVER_SCHEDULE_BIND_H

#include "server/store/handles.h"
#include "server/store/reply_slots.h"

/* The bytes of a buffer that one array covers. */
typedef struct gr_range_lock {
    gr_list link; /* in the region, while the scheduler has it staked */
    struct gr_queued_task *queued;
    uint64_t begin, end;
    bool writes;
    gr_operand operand;
    gr_buffer *buffer; /* not a reference */
    uint64_t handle;
    uint64_t generation; /* of the name that the handle follows, if it does */
} gr_range_lock;

/* For two claims on one region. */
static inline bool gr_range_locks_overlap(const gr_range_lock *a, const gr_range_lock *b)
{
    return (a->begin > b->begin ? a->begin : b->begin) < (a->end < b->end ? a->end : b->end);
}

typedef struct gr_chain {
    gr_job *steps;
    size_t step_count;
    gr_range_lock *locks; /* with room for every array */
    size_t lock_count;
    char *reply_slot; /* the inline result, or NULL; the chain's owner gives it back */
    size_t inline_bytes;
    uint64_t bytes_moved; /* roughly how many bytes a run moves */
    gr_chain_graph *graph;
    bool busy; /* a run has the claims, the slot and the capture */
} gr_chain;

/* What a connection's handles mean. */
typedef struct gr_bind_context {
    gr_handles *handles;
    gr_names *names;
    gr_reply_slots *reply_slots;
    uid_t uid;
} gr_bind_context;

/* What can be checked of a job without its buffers. */
gpureduce_status gr_bind_check_job(const gpureduce_job *job, gr_error *error);

/* Appends a job that passed that. Only the `last` step may have an inline result. */
gpureduce_status gr_bind_job(gr_chain *chain, const gr_bind_context *context,
                             const gpureduce_job *job, bool last, gr_error *error);

/* Makes the chain's one step sort `request->index`. It is complete once gr_bind_plan_output() has
 * given it the plan's memory. */
gpureduce_status gr_bind_plan(gr_chain *chain, const gr_bind_context *context,
                              const gr_request *request, gr_error *error);
gpureduce_status gr_bind_plan_output(gr_chain *chain, gr_buffer *plan, gr_error *error);

/* True if every handle still leads where it did, so that the chain's pointers are good. */
bool gr_bind_is_current(const gr_chain *chain, const gr_bind_context *context);

/* Takes and drops a reference to each buffer. */
void gr_chain_ref_buffers(const gr_chain *chain);
void gr_chain_unref_buffers(const gr_chain *chain);

#endif
