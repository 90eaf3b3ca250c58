/* Buffers, and the translation of a caller's arrays into the daemon's handles. */
#ifndef GR_CLIENT_LIB_API_BUFFERS_H
#define GR_CLIENT_LIB_API_BUFFERS_H

#include "client/lib/link/state.h"

gpureduce_status gr_buffer_make(gpureduce_client *client, gpureduce_memory memory, uint64_t bytes,
                                gpureduce_buffer **buffer);

/* A buffer from the handle that `request` gives, whose reply is left in `client->reply`. */
gpureduce_status gr_buffer_request(gpureduce_client *client, gr_request *request,
                                   gpureduce_buffer **buffer);

/* Ends the caller's use of it, and frees its memory. Takes NULL. */
void gr_buffer_free(gpureduce_buffer *buffer);

/* A hold keeps only the struct, so that its holder can see that the buffer was freed. */
void gr_buffer_unref(gpureduce_buffer *buffer);

void gr_buffers_free_all(gpureduce_client *client);

/* If the array is an address inside a host buffer, restates it as an offset into that buffer. */
void gr_array_locate(const gpureduce_client *client, gpureduce_array *array);

/* Puts a located array in its form for the wire, renewing the buffer's handle if it is from an
 * earlier connection. Only an empty array may lie in no buffer. */
gpureduce_status gr_array_to_wire(gpureduce_client *client, gpureduce_array *array,
                                  const char *name);

#endif
