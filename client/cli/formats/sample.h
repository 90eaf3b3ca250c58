/* The first rows of a text, split by one separator, and what their cells look like. The layout is
 * chosen by comparing samples. */
#ifndef GR_CLIENT_CLI_FORMATS_SAMPLE_H
#define GR_CLIENT_CLI_FORMATS_SAMPLE_H

#include "client/cli/formats/fields.h"

enum { GR_SAMPLE_ROWS = 256 };

/* Masks have a bit for each column, and the last bit stands for all the further ones. */
typedef struct gr_sample_row {
    gr_cursor start;
    gr_cursor comment; /* the last comment since the row before; `at` is NULL if none */
    size_t width;
    size_t filled; /* the width without empty fields at the end */
    size_t numbers;
    uint64_t number_mask;
    uint64_t malformed_mask; /* no number, but meant as one: "n/a", "12 kg" */
    uint64_t name_mask;      /* any other text */
    bool zero_padded;        /* a field after the first is like "05" */
    bool all_years;          /* each of its numbers could be a year */
    bool consecutive_years;  /* and they are consecutive */
    bool counting;           /* its numbers are 0, 1, 2 and so on */
    bool fractional;         /* one of them is not whole */
} gr_sample_row;

typedef struct gr_sample {
    int count;
    int first_numeric;    /* the first row with a number; `count` if none */
    int first_data;       /* the first row that is plainly data; `count` if none */
    size_t width;         /* the commonest among rows with numbers */
    size_t filled;        /* the most among those rows */
    uint64_t number_mask; /* the columns that mostly hold numbers */
    gr_sample_row rows[GR_SAMPLE_ROWS];
} gr_sample;

void gr_sample_take(gr_sample *sample, gr_cursor text, char separator);

/* Whether the text is a usual way to say that there is no value, such as "n/a". */
bool gr_means_absent(gr_span text);

/* Whether the row could name the columns. */
bool gr_sample_names_columns(const gr_sample *sample, int row);

/* The first row that has a field called `name`, or -1. Below the first row of data, only a row that
 * could name the columns counts. */
int gr_sample_find_name(const gr_sample *sample, gr_span name);

/* How many rows, from `first_full` down, have the common width, and how many of those are
 * nothing but numbers. */
int gr_sample_regular_rows(const gr_sample *sample);
int gr_sample_numeric_rows(const gr_sample *sample);

#endif
