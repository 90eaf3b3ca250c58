/* Writes results as text, JSON, .npy or bars. A failed write is left in the stream's error flag. */
#ifndef GR_CLIENT_CLI_FORMATS_WRITER_H
#define GR_CLIENT_CLI_FORMATS_WRITER_H

#include "client/cli/formats/element.h"

#include <stdio.h>

typedef struct gr_result {
    const void *data;
    gpureduce_dtype dtype;
    gr_shape shape;
} gr_result;

/* A row a line. */
void gr_write_text(FILE *stream, const gr_result *result, char separator);

/* One line: {"dtype": "f64", "shape": [2], "data": [1.5, "nan"]}, nested as the shape is. */
void gr_write_json(FILE *stream, const gr_result *result);

/* A number; or "nan", "inf" or "-inf" in quotes, since JSON has none of them. */
void gr_write_json_value(FILE *stream, gr_value value, gpureduce_dtype dtype);

/* Several results, all of one type and shape, stack along a new first axis. NumPy has no bf16, so
 * that widens to f32. */
void gr_write_npy(FILE *stream, const gr_result *results, int count);

/* A line for each bin between `lo` and `hi`: its edges, its count and a bar. */
void gr_write_bars(FILE *stream, const gr_result *counts, double lo, double hi, int line_width);

#endif
