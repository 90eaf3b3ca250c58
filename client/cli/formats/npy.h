/* Reads NumPy's .npy format, versions 1 to 3. Narrow, unsigned and boolean types widen exactly. */
#ifndef GR_CLIENT_CLI_FORMATS_NPY_H
#define GR_CLIENT_CLI_FORMATS_NPY_H

#include "client/cli/formats/element.h"
#include "client/cli/formats/file_source.h"
#include "client/cli/formats/pick.h"

#define GR_NPY_MAGIC "\x93NUMPY"

typedef struct gr_npy {
    gr_shape shape; /* of the picked columns */
    gpureduce_dtype dtype;

    gr_file_source *source;
    gr_shape stored;
    gr_pick pick;
    const char *data;
    char kind; /* 'b', 'i', 'u' or 'f' */
    unsigned item_size;
    bool big_endian;
    bool fortran_order;
    bool holds_values; /* set by the caller, if --dtype could change the type to read it as */
} gr_npy;

bool gr_is_npy(const gr_file_source *source);

/* The source outlives the reader. Close the reader even after a failure. */
bool gr_npy_open(gr_npy *npy, gr_file_source *source, const char *pick);
bool gr_npy_read(const gr_npy *npy, void *data, gpureduce_dtype dtype);
void gr_npy_close(gr_npy *npy);

#endif
