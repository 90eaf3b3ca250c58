/* Arrays in the command's ordinary memory. The library streams them to and from the daemon, so they
 * do not count against its limits on pinned memory. */
#ifndef GR_CLIENT_CLI_IO_LOCAL_ARRAY_H
#define GR_CLIENT_CLI_IO_LOCAL_ARRAY_H

#include <gpureduce/types.h>

#include <stdbool.h>

/* Makes an array with the type and shape of `like`. Its pages are allocated at once, so memory
 * cannot run out later, while it is being filled. */
bool gr_local_array_new(const gpureduce_array *like, gpureduce_array *array);

/* Makes an index that counts from 0 to `rows` - 1. */
bool gr_local_row_numbers(uint64_t rows, gpureduce_array *index);

/* Frees the array, unless it has no memory. */
void gr_local_array_free(gpureduce_array *array);

#endif
