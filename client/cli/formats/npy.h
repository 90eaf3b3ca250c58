/* Reads NumPy's .npy format, versions 1 to 3. Boolean, unsigned and narrow integer types are
 * widened without loss. */
#ifndef GR_CLIENT_CLI_FORMATS_NPY_H
#define GR_CLIENT_CLI_FORMATS_NPY_H

#include "client/cli/formats/element.h"
#include "client/cli/formats/file_source.h"
#include "client/cli/formats/pick.h"

#define GR_NPY_MAGIC "\x93NUMPY"

typedef struct gr_npy {
    gr_nd_shape shape; /* The shape of the picked columns. */
    gpureduce_dtype dtype;

    gr_file_source *source;
    gr_nd_shape stored;
    gr_pick pick;
    const char *data;
    char kind; /* NumPy's code for the kind of element: 'b', 'i', 'u' or 'f'. */
    unsigned item_size;
    bool big_endian;
    bool fortran_order;
    /* The caller sets this if --dtype applies to the input, so that errors can suggest it. */
    bool holds_values;
    /* The caller sets this to get a note if a whole number is rounded as it is stored. */
    bool notes_rounding;
} gr_npy;

bool gr_is_npy(const gr_file_source *source);

/* Reads and checks the header. The source must outlive the reader, and the reader must be closed
 * even if this fails. */
bool gr_npy_open(gr_npy *npy, gr_file_source *source, const char *pick);

/* Returns whether the bytes at `npy->data` are already what gr_npy_read() would give. */
bool gr_npy_is_stored_as(const gr_npy *npy, gpureduce_dtype dtype);
bool gr_npy_read(const gr_npy *npy, void *data, gpureduce_dtype dtype);
void gr_npy_close(gr_npy *npy);

#endif
