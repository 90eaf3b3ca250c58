/* A copy to memory that a GPU will read next. */
#ifndef GR_CLIENT_LIB_API_UNCACHED_COPY_H
#define GR_CLIENT_LIB_API_UNCACHED_COPY_H

#include <stddef.h>

/* Does the same as memcpy(), but writes past this core's caches where the CPU can. `to` must be a
 * multiple of 64. */
void gr_uncached_copy(char *to, const char *from, size_t bytes);

#endif
