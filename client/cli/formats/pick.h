/* The columns that FILE:PICK asks for: numbers from 1, ranges and names, between commas. */
#ifndef GR_CLIENT_CLI_FORMATS_PICK_H
#define GR_CLIENT_CLI_FORMATS_PICK_H

#include "client/cli/formats/fields.h"

#define GR_UNPICKED SIZE_MAX

typedef struct gr_pick {
    size_t count;
    size_t *places; /* for each column of the file, its place in the array; NULL if all are kept */
} gr_pick;

/* `text` is NULL for every column. `header` holds the names, if it is `in_row`. */
bool gr_pick_read(gr_pick *pick, const char *text, const char *file, size_t columns,
                  gr_cursor header);
void gr_pick_free(gr_pick *pick);

static inline size_t gr_pick_place(const gr_pick *pick, size_t column)
{
    return pick->places ? pick->places[column] : column;
}

#endif
