/* A request saves, loads, restores or removes one persistent name, or each of many. The worker
 * takes one name of each request in turn, so that no request waits for all of another. */
#ifndef GR_SERVER_PERSIST_REQUEST_H
#define GR_SERVER_PERSIST_REQUEST_H

#include "server/persist/registry.h"

typedef enum gr_persist_request_kind {
    GR_PERSIST_SAVE, /* passes over a name that has not changed */
    GR_PERSIST_LOAD, /* passes over one that has been tried, or needs no loading */
    GR_PERSIST_RESTORE,
    GR_PERSIST_REMOVE
} gr_persist_request_kind;

typedef struct gr_persist_request {
    /* The owner sets these. `done` runs on the loop thread, and may free the request. */
    void (*done)(struct gr_persist_request *request);
    void *context;
    bool cancelled; /* no further name is begun */

    gr_error error; /* the first failure, which does not stop the request */

    /* The rest is private to request.c. */
    gr_registry *registry;
    gr_persist_request_kind kind;
    uid_t uid;
    uint64_t next_serial, last_serial; /* of the names that are still to come */
    gr_persistent *current;
    gr_error outcome; /* for `current` */
    gr_work_item item;
} gr_persist_request;

/* To remove a name, this takes it away at once. The request then deletes its files. */
void gr_persist_request_start(gr_persist_request *request, gr_persist_request_kind kind,
                              gr_persistent *persistent);

/* Starts a request for the names of `uid`, or with GR_NO_UID for all. */
void gr_persist_request_start_for_all(gr_persist_request *request, gr_persist_request_kind kind,
                                      gr_registry *registry, uid_t uid);

#endif
