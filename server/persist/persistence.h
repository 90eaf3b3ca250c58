/* Makes names outlive the daemon. This starts and ends all that belongs to that, and runs the
 * rounds in which the daemon loads or saves every name that needs it. docs/persistence.md is the
 * manual. */
#ifndef GR_SERVER_PERSIST_PERSISTENCE_H
#define GR_SERVER_PERSIST_PERSISTENCE_H

#include "server/persist/request.h"

typedef struct gr_persistence_config {
    const char *folder;    /* NULL if nothing is to outlive the daemon; the text is not copied */
    uint64_t save_seconds; /* between two rounds of saving, or 0 for never */
} gr_persistence_config;

typedef struct gr_persistence {
    gr_registry registry;
    gr_extent journal;
    uv_timer_t timer;
    gr_persist_request round;
    bool in_round;
    bool save_next;              /* a round of saving follows this one */
    void (*done)(void *context); /* is called when no round follows */
    void *context;
} gr_persistence;

/* What the metrics say of the persistent names. */
typedef struct gr_persistence_census {
    uint64_t names, unsaved, failing, refused;
    uint64_t last_saved_at;
} gr_persistence_census;

/* Recovers the names that are still in memory, and starts the round that loads the others. It
 * blocks. Call gr_persistence_destroy() after a failure too. */
gpureduce_status gr_persistence_init(gr_persistence *persistence,
                                     const gr_persistence_config *config, gr_loop *loop,
                                     gr_store *store, gr_engine *engine, gr_error *error);

/* Starts a round of saving. One that is in progress ends early, since it may have passed names that
 * have changed again. `done`, which may be NULL, is called last, or at once if all is saved. */
void gr_persistence_save_all(gr_persistence *persistence, void (*done)(void *context),
                             void *context);

/* Ends the round in progress early, and starts no other. */
void gr_persistence_stop(gr_persistence *persistence);

static inline bool gr_persistence_idle(const gr_persistence *persistence)
{
    return gr_work_queue_idle(&persistence->registry.worker.queue);
}

/* It and the store must be idle. The names become ordinary ones, and whatever happens to them from
 * then on, their memory stays with the descriptor store. */
void gr_persistence_destroy(gr_persistence *persistence);

gr_persistence_census gr_persistence_count(const gr_persistence *persistence);

#endif
