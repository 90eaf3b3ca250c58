/* Reply slots hold inline results, which are the small results that travel in the reply itself.
 *
 * The slots are pinned memory that belongs to the daemon, so a back end can write to them directly.
 * No two slots share a cache line. */
#ifndef GR_SERVER_STORE_REPLY_SLOTS_H
#define GR_SERVER_STORE_REPLY_SLOTS_H

#include "server/backend/backend.h"

typedef struct gr_reply_slots {
    gr_backend *backend;
    char *memory;
    size_t bytes, pinned;
    char **free; /* a stack, so that the next slot to be taken is likely to be in the cache */
    size_t free_count;
} gr_reply_slots;

/* Blocks while it pins the memory. Call gr_reply_slots_destroy() after a failure too. */
gpureduce_status gr_reply_slots_init(gr_reply_slots *slots, gr_backend *backend, size_t count,
                                     gr_error *error);
void gr_reply_slots_destroy(gr_reply_slots *slots);

/* Returns a slot of GPUREDUCE_MAX_INLINE bytes, or NULL if none is free. It may still hold an
 * earlier result. */
static inline char *gr_reply_slots_take(gr_reply_slots *slots)
{
    return slots->free_count ? slots->free[--slots->free_count] : NULL;
}

/* Returns a slot to the pool. Accepts NULL. */
static inline void gr_reply_slots_put(gr_reply_slots *slots, char *slot)
{
    if (slot)
        slots->free[slots->free_count++] = slot;
}

#endif
