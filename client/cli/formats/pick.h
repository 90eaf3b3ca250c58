/* The columns that FILE:PICK selects. A pick is a comma-separated list of column numbers, counted
 * from 1, ranges and names. */
#ifndef GR_CLIENT_CLI_FORMATS_PICK_H
#define GR_CLIENT_CLI_FORMATS_PICK_H

#include "client/cli/formats/fields.h"

#define GR_UNPICKED SIZE_MAX

typedef struct gr_pick {
    size_t count;
    /* For each column of the file, its column in the array, counted from 1, or 0 if it is not
     * picked. It is NULL if all the columns are kept. */
    size_t *places;
} gr_pick;

/* Parses a pick. A NULL `text` selects every column. `header` is a cursor over the column names,
 * whose `in_row` is false if the file has none. */
bool gr_pick_read(gr_pick *pick, const char *text, const char *file, size_t columns,
                  gr_cursor header);
void gr_pick_free(gr_pick *pick);

/* Returns the rest of a pick from its first name on, or NULL if it names no column. */
const char *gr_pick_first_name(const char *text);

/* Returns the column in the array, counted from 0, or GR_UNPICKED. */
static inline size_t gr_pick_place(const gr_pick *pick, size_t column)
{
    return pick->places ? pick->places[column] - 1 : column;
}

/* The inverse of that. */
static inline size_t gr_pick_column(const gr_pick *pick, size_t place)
{
    size_t column = 0;
    while (gr_pick_place(pick, column) != place)
        column++;
    return column;
}

#endif
