/* A sample is the first rows of a text, split by one separator, with a summary of what their cells
 * hold. The layout is chosen by comparing the samples of different separators. */
#ifndef GR_CLIENT_CLI_FORMATS_SAMPLE_H
#define GR_CLIENT_CLI_FORMATS_SAMPLE_H

#include "client/cli/formats/fields.h"

enum { GR_SAMPLE_ROWS = 256 };

/* One row of a sample. Each mask has a bit for each column, and its last bit stands for all the
 * further columns. */
typedef struct gr_sample_row {
    gr_cursor start;
    /* The last comment since the previous row. Its `at` is NULL if there is none. */
    gr_cursor comment;
    size_t width;
    size_t filled; /* The width without the empty fields at the end. */
    size_t numbers;
    uint64_t number_mask;
    /* Cells that are meant as numbers but are not, such as "n/a" or "12 kg". */
    uint64_t malformed_mask;
    uint64_t name_mask;     /* Cells that hold any other text. */
    bool zero_padded;       /* A field after the first has a leading zero, like "05". */
    bool all_years;         /* Each of its numbers could be a year. */
    bool consecutive_years; /* Its numbers are consecutive years. */
    bool counting;          /* Its numbers are 0, 1, 2 and so on. */
    bool fractional;        /* One of its numbers contains a point or a comma. */
} gr_sample_row;

typedef struct gr_sample {
    int count;
    int first_numeric;    /* The first row that has a number, or `count` if none has. */
    int first_data;       /* The first row that is clearly data, or `count` if none is. */
    size_t width;         /* The most common width among the rows that have numbers. */
    size_t filled;        /* The largest `filled` among the rows of that width. */
    uint64_t number_mask; /* The columns that hold numbers in at least half of those rows. */
    gr_sample_row rows[GR_SAMPLE_ROWS];
} gr_sample;

void gr_sample_take(gr_sample *sample, gr_cursor text, char separator);

/* Returns whether the text is a common way to write that there is no value, such as "n/a". */
bool gr_means_absent(gr_string_view text);

/* Returns whether the row could be the header. */
bool gr_sample_names_columns(const gr_sample *sample, int row);

/* Returns the first row that has a field equal to `name`, or -1. Below the first row of data, only
 * a row that could be the header is considered. */
int gr_sample_find_name(const gr_sample *sample, gr_string_view name);

/* Counts the rows from `first_data` on that have the most common width. */
int gr_sample_regular_rows(const gr_sample *sample);
/* Counts those of the regular rows that hold nothing but numbers. */
int gr_sample_numeric_rows(const gr_sample *sample);

#endif
