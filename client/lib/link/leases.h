/* The records of staged memory. They are apart from the code that stages, because a call gives its
 * leases back when its reply arrives, even if nobody is waiting for it. */
#ifndef GR_CLIENT_LIB_LINK_LEASES_H
#define GR_CLIENT_LIB_LINK_LEASES_H

#include "proto/job/shapes.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>

/* A host buffer of the client's pool. */
typedef struct gr_block {
    LIST_ENTRY(gr_block) siblings;
    gpureduce_buffer *buffer;
    uint64_t used; /* Every lease lies below this offset. */
    unsigned leases;
} gr_block;

typedef struct gr_lease {
    gr_block *block; /* This is NULL if there is no lease. */
    uint64_t offset, bytes;
} gr_lease;

/* An array in the caller's ordinary memory, and its stand-in. */
typedef struct gr_staged_array {
    char *memory;
    uint64_t bytes, delivered;
    gpureduce_dtype dtype;
    uint64_t unit_cols; /* A stream never splits this many values: one, or a quantised row. */
    bool written;
    /* The stand-in is `whole` if there is one, and otherwise `lease`. If `whole` is on the device,
     * `lease` is the window through which it is streamed. */
    gpureduce_buffer *whole;
    gr_lease lease;
} gr_staged_array;

typedef struct gr_staging {
    size_t count;
    gr_staged_array arrays[];
} gr_staging;

/* Describes an array in ordinary memory, which has no stand-in yet. */
static inline gr_staged_array gr_staged_array_of(const gpureduce_array *array)
{
    return (gr_staged_array){.memory = (char *)array->data + array->offset,
                             .bytes = gr_array_bytes(array),
                             .dtype = array->dtype,
                             .unit_cols = gr_dtype_is_quantised(array->dtype) ? array->cols : 1};
}

static inline void gr_lease_end(gr_lease *lease)
{
    if (lease->block && --lease->block->leases == 0)
        lease->block->used = 0;
    lease->block = NULL;
}

static inline void gr_staging_end_inputs(gr_staging *staging)
{
    for (size_t i = 0; staging && i < staging->count; i++)
        if (!staging->arrays[i].written)
            gr_lease_end(&staging->arrays[i].lease);
}

/* Ends every lease, and frees `staging`, which may be NULL. */
static inline void gr_staging_end(gr_staging *staging)
{
    for (size_t i = 0; staging && i < staging->count; i++)
        gr_lease_end(&staging->arrays[i].lease);
    free(staging);
}

#endif
