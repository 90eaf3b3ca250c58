/* The user's options for reading text. */
#ifndef GR_CLIENT_CLI_FORMATS_DIALECT_H
#define GR_CLIENT_CLI_FORMATS_DIALECT_H

#include <stdbool.h>
#include <stdint.h>

#define GR_COMMENT_HINT "Use --comment '#' or --comment none."

/* How a table with a single row is read. By default it is a vector. */
typedef enum gr_one_row { GR_ONE_ROW_DEFAULT, GR_ONE_ROW_VECTOR, GR_ONE_ROW_TABLE } gr_one_row;

/* What the user's options say about the text. Whatever is left zero is inferred. */
typedef struct gr_dialect {
    char separator;
    char decimal;
    bool header, no_header;
    bool has_skip, has_footer, has_comment;
    char comment;
    gr_one_row one_row;
    uint64_t skip;   /* The number of lines above the table. */
    uint64_t footer; /* The number of lines below the table, not counting blank ones. */
} gr_dialect;

#endif
