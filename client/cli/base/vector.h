/* An array that grows at its end. */
#ifndef GR_CLIENT_CLI_BASE_VECTOR_H
#define GR_CLIENT_CLI_BASE_VECTOR_H

#include <stddef.h>

/* One that is all zero is empty. */
typedef struct gr_vector {
    void *items;
    size_t count, capacity;
} gr_vector;

/* Adds `count` uninitialised items of `size` bytes, and returns the first. The earlier items may
 * move. If memory runs out, it records that failure and returns NULL. */
void *gr_vector_grow(gr_vector *vector, size_t count, size_t size);
void gr_vector_free(gr_vector *vector);

#endif
