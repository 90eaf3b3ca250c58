/* Pinned memory of the daemon's own, where back ends write the results that travel in replies. Each
 * slot has its cache lines to itself. */
#ifndef GR_SERVER_STORE_REPLY_SLOTS_H
#define GR_SERVER_STORE_REPLY_SLOTS_H

#include "server/backend/backend.h"

typedef struct gr_reply_slots {
    gr_backend *backend;
    char *memory;
    size_t bytes, pinned;
    char **free; /* a stack, so that the slots in use stay in the cache */
    size_t free_count;
} gr_reply_slots;

/* Blocks while it pins. Call gr_reply_slots_destroy() after a failure too. */
gpureduce_status gr_reply_slots_init(gr_reply_slots *slots, gr_backend *backend, size_t count,
                                     gr_error *error);
void gr_reply_slots_destroy(gr_reply_slots *slots);

/* GPUREDUCE_MAX_INLINE bytes that may hold an earlier result, or NULL. */
static inline char *gr_reply_slots_take(gr_reply_slots *slots)
{
    return slots->free_count ? slots->free[--slots->free_count] : NULL;
}

/* Takes NULL. */
static inline void gr_reply_slots_put(gr_reply_slots *slots, char *slot)
{
    if (slot)
        slots->free[slots->free_count++] = slot;
}

#endif
