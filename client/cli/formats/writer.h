/* Writes results as text, JSON, .npy or bars. The caller detects a failed write with ferror(). */
#ifndef GR_CLIENT_CLI_FORMATS_WRITER_H
#define GR_CLIENT_CLI_FORMATS_WRITER_H

#include "client/cli/formats/element.h"

#include <stdio.h>

typedef struct gr_result {
    const void *data;
    gpureduce_dtype dtype;
    gr_nd_shape shape;
} gr_result;

/* Updates the progress line, unless the result itself goes to a terminal. Returns false once a
 * write has failed. */
bool gr_keep_writing(FILE *stream, uint64_t done, uint64_t total);

/* Writes each row on a line of its own. */
void gr_write_text(FILE *stream, const gr_result *result, char separator);

/* Writes one line like {"dtype": "f64", "shape": [2], "data": [1.5, "nan"]}. The lists in "data"
 * are nested according to the shape. */
void gr_write_json(FILE *stream, const gr_result *result);

/* Writes a JSON number. JSON has no NaN or infinity, so those become the strings "nan", "inf" and
 * "-inf". */
void gr_write_json_value(FILE *stream, gr_value value, gpureduce_dtype dtype);

/* Writes a .npy file. Several results must have the same type and shape, and are stacked along a
 * new first axis. NumPy has no bf16, so that type is widened to f32. */
void gr_write_npy(FILE *stream, const gr_result *results, int count);

/* The edges of a histogram's bins. They are `listed`, or else equally spaced from `lo` to `hi`. */
typedef struct gr_bar_edges {
    const double *listed;
    double lo, hi;
} gr_bar_edges;

/* Writes a line for each bin, with its edges, its count and a bar. */
void gr_write_bars(FILE *stream, const gr_result *counts, const gr_bar_edges *over, int line_width);

#endif
