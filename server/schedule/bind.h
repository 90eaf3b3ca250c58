/* From jobs as a client sent them to steps that a back end can run: handles become addresses, once
 * every range, type and right has been checked. */
#ifndef GR_SERVER_SCHEDULE_BIND_H
#define GR_SERVER_SCHEDULE_BIND_H

#include "server/store/handles.h"
#include "server/store/reply_slots.h"

/* The bytes of a buffer that one array covers. */
typedef struct gr_claim {
    gr_list link; /* in the region, while the scheduler has it staked */
    struct gr_queued_task *queued;
    uint64_t begin, end;
    bool writes;
    gr_operand operand;
    gr_buffer *buffer; /* not a reference */
    uint64_t handle;
    uint64_t generation; /* of the name that the handle follows, if it does */
} gr_claim;

/* For two claims on one region. */
static inline bool gr_claims_overlap(const gr_claim *a, const gr_claim *b)
{
    return (a->begin > b->begin ? a->begin : b->begin) < (a->end < b->end ? a->end : b->end);
}

typedef struct gr_chain {
    gr_job *steps;
    size_t step_count;
    gr_claim *claims; /* with room for every array */
    size_t claim_count;
    char *slot; /* the inline result, or NULL; the chain's owner gives it back */
    size_t inline_bytes;
    uint64_t traffic; /* roughly how many bytes a run moves */
    gr_chain_graph *graph;
    bool busy; /* a run has the claims, the slot and the capture */
} gr_chain;

/* What a connection's handles mean. */
typedef struct gr_view {
    gr_handles *handles;
    gr_names *names;
    gr_slots *slots;
    uid_t uid;
} gr_view;

/* What can be checked of a job without its buffers. */
gpureduce_status gr_chain_check(const gpureduce_job *job, gr_error *error);

/* Appends a job that passed that. Only the `last` step may have an inline result. */
gpureduce_status gr_chain_append(gr_chain *chain, const gr_view *view, const gpureduce_job *job,
                                 bool last, gr_error *error);

/* Makes the chain's one step sort `request->index`. It is complete once gr_chain_aim_plan() has
 * given it the plan's memory. */
gpureduce_status gr_chain_plan(gr_chain *chain, const gr_view *view, const gr_request *request,
                               gr_error *error);
gpureduce_status gr_chain_aim_plan(gr_chain *chain, gr_buffer *plan, gr_error *error);

/* True if every handle still leads where it did, so that the chain's pointers are good. */
bool gr_chain_current(const gr_chain *chain, const gr_view *view);

/* Takes and drops a reference to each buffer. */
void gr_chain_hold(const gr_chain *chain);
void gr_chain_let_go(const gr_chain *chain);

#endif
