#include "client/cli/base/vector.h"

#include "client/cli/base/report.h"

#include <stdlib.h>

void *gr_vector_grow(gr_vector *vector, size_t count, size_t size)
{
    if (count >= vector->capacity - vector->count) {
        size_t capacity = 2 * vector->capacity + count + 1;
        void *items = reallocarray(vector->items, capacity, size);
        if (!items) {
            gr_failure_set(GR_EXIT_REFUSED, "memory ran out");
            return NULL;
        }
        vector->items = items;
        vector->capacity = capacity;
    }
    char *added = (char *)vector->items + vector->count * size;
    vector->count += count;
    return added;
}

void gr_vector_free(gr_vector *vector)
{
    free(vector->items);
    *vector = (gr_vector){0};
}
