/* What each method of the protocol does. docs/protocol.md describes them from the client's side. */
#ifndef GR_SERVER_RPC_METHODS_H
#define GR_SERVER_RPC_METHODS_H

#include "server/rpc/peer.h"

/* One decoded request, for as long as its method runs. */
typedef struct gr_request_context {
    gr_peer *peer;
    gr_received *frame;
    gr_reply_to reply_to;
    gr_request request;
    /* A method that fails sets these. */
    uint32_t step; /* which job of a chain was refused; otherwise 0 */
    gr_error error;
} gr_request_context;

/* Runs the request's method. On success the method has replied, or has started a pending request
 * that will reply later. On failure nothing has been sent, and the caller sends the error. */
gpureduce_status gr_methods_serve(gr_request_context *context);

#endif
