/* Buffers, and the translation of a caller's arrays into the handles that the daemon knows. */
#ifndef GR_CLIENT_LIB_API_BUFFERS_H
#define GR_CLIENT_LIB_API_BUFFERS_H

#include "client/lib/link/state.h"

/* Does the work of gpureduce_buffer_new() for a client that is already connected. */
gpureduce_status gr_buffer_make(gpureduce_client *client, gpureduce_memory memory, uint64_t bytes,
                                gpureduce_buffer **buffer);

/* Sends a request that returns a handle, and makes a buffer for that handle. The reply is left in
 * `client->reply`. */
gpureduce_status gr_buffer_request(gpureduce_client *client, gr_request *request,
                                   gpureduce_buffer **buffer);

/* Frees the buffer's memory and drops the caller's reference to it. `buffer` may be NULL. */
void gr_buffer_free(gpureduce_buffer *buffer);

/* Drops one reference. A reference keeps the struct alive but not the memory, so that a prepared
 * job can find out that one of its buffers was freed. */
void gr_buffer_unref(gpureduce_buffer *buffer);

/* Frees blocks of the pool that have no lease: those of earlier connections, and then others until
 * the pool has at most `kept_bytes`. Returns whether it freed any. */
bool gr_idle_blocks_free(gpureduce_client *client, uint64_t kept_bytes);

/* The client's calls must have been freed, since they hold the leases of its blocks. */
void gr_buffers_free_all(gpureduce_client *client);

/* If the array's `data` points into a host buffer, sets its `buffer` and makes its `offset`
 * relative to that buffer. The array is then said to be located. */
void gr_array_locate(const gpureduce_client *client, gpureduce_array *array);

/* Converts a located array to its wire form, which has a handle in place of pointers. A handle from
 * an earlier connection is renewed first. Only an empty array may lie outside every buffer. */
gpureduce_status gr_array_to_wire(gpureduce_client *client, gpureduce_array *array,
                                  const char *name);

#endif
