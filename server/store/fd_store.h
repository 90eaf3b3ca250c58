/* systemd's descriptor store holds descriptors while the daemon restarts, and passes them to the
 * next daemon. Each is known here by a number. One thread at a time may use this. */
#ifndef GR_SERVER_STORE_FD_STORE_H
#define GR_SERVER_STORE_FD_STORE_H

#include "proto/base/error.h"

#include <stdbool.h>

typedef struct gr_fd_store {
    size_t capacity, count; /* the capacity is 0 if there is no descriptor store */
    uint32_t last_number;
    /* What this process was passed and has not claimed yet. */
    struct gr_inherited *inherited;
    size_t inherited_count;
} gr_fd_store;

/* The number of the catalogue. Any other descriptor takes the one after `last_number`. */
enum { GR_KEPT_CATALOGUE = 0 };

/* Whether a descriptor that systemd has passed under this name comes from the descriptor store. */
bool gr_fd_store_named(const char *name);

/* There is a descriptor store if one is `wanted` and systemd listens to this process. Call
 * gr_fd_store_destroy() after a failure too. */
gpureduce_status gr_fd_store_init(gr_fd_store *fd_store, bool wanted, gr_error *error);

/* From now on nothing is added to the store, or removed from it. */
static inline void gr_fd_store_stop(gr_fd_store *fd_store)
{
    fd_store->capacity = 0;
}

/* This stops the descriptor store too. */
void gr_fd_store_destroy(gr_fd_store *fd_store);

/* Stores a copy of `fd`, if there is a descriptor store. */
gpureduce_status gr_fd_store_add(gr_fd_store *fd_store, uint32_t number, int fd, gr_error *error);
void gr_fd_store_remove(gr_fd_store *fd_store, uint32_t number);

/* Gives the caller an inherited descriptor, which also stays in the store. Returns -1 if there is
 * no such descriptor. */
int gr_fd_store_claim(gr_fd_store *fd_store, uint32_t number);

/* Closes the inherited descriptors that have not been claimed, and removes them from the store. */
void gr_fd_store_discard_unclaimed(gr_fd_store *fd_store);

#endif
