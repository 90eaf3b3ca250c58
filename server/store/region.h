/* A region stands for the physical bytes behind one or more buffers.
 *
 * A client can register one memfd several times, and each mapping gets its own address. Those
 * buffers share a region, so that the scheduler sees when two jobs touch the same bytes. Every
 * other buffer has a region to itself. */
#ifndef GR_SERVER_STORE_REGION_H
#define GR_SERVER_STORE_REGION_H

#include "proto/base/list.h"

#include <stdint.h>
#include <sys/stat.h>

typedef struct gr_region {
    gr_list readers, writers; /* the range locks that are held or awaited here, oldest first */
    uint64_t serials;         /* how many locks have ever joined those */
    size_t buffers;           /* the reference count */
    dev_t device;             /* with `inode`, identifies the memfd */
    ino_t inode;
    gr_list link; /* in the list of the regions of memfds */
} gr_region;

/* Returns a reference to the region of `memfd`, which is found in `memfd_regions` or added to it.
 * If `memfd` is NULL, the region is a new one. Returns NULL if memory ran out. */
gr_region *gr_region_get(gr_list *memfd_regions, const struct stat *memfd);

/* Accepts NULL. */
void gr_region_unref(gr_region *region);

#endif
