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

/* Writes a line for each bin between `lo` and `hi`, with its edges, its count and a bar. */
void gr_write_bars(FILE *stream, const gr_result *counts, double lo, double hi, int line_width);

#endif
