/* A table in delimited text: where it lies, which of its columns are read, and by which rules. */
#ifndef GR_CLIENT_CLI_FORMATS_TEXT_TABLE_H
#define GR_CLIENT_CLI_FORMATS_TEXT_TABLE_H

#include "client/cli/formats/element.h"
#include "client/cli/formats/layout.h"
#include "client/cli/formats/pick.h"

/* The rule for a cell that is empty or is not a number. */
typedef struct gr_missing {
    bool allowed;
    bool skips;    /* Such a cell is a gap, and so is NaN. `value` only stands in for it. */
    bool may_skip; /* The command folds or counts its values, so it can leave some out. */
    gr_value value;
    const char *hint;  /* A hint that says how to allow such cells, or NULL. */
    bool among_values; /* The input holds values, rather than indices, offsets or lengths. */
    bool in_index;     /* The input is an index, which must hold at least one number. */
    bool among_keys;   /* The input holds keys, each of which gr_key_read() must accept. */
} gr_missing;

typedef struct gr_text {
    gr_nd_shape shape;
    gpureduce_dtype dtype; /* Either i64 or f64. */
    /* The caller sets this to get a note if a whole number is rounded as it is stored. */
    bool notes_rounding;

    gr_file_source *source;
    gr_dialect dialect;
    gr_missing missing;
    gr_layout layout;
    gr_pick pick;
    bool has_keys; /* Some picked cells are keys, so a row needs no number to be data. */
    uint64_t rows;
    bool has_gaps; /* Some cells are to be skipped. */
    char mark;
} gr_text;

#endif
