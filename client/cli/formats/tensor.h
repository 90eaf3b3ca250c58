/* An array of binary numbers in a file, as .npy and .safetensors hold them. Boolean, unsigned and
 * narrow integer types are widened without loss. */
#ifndef GR_CLIENT_CLI_FORMATS_TENSOR_H
#define GR_CLIENT_CLI_FORMATS_TENSOR_H

#include "client/cli/formats/element.h"
#include "client/cli/formats/file_source.h"
#include "client/cli/formats/pick.h"

typedef struct gr_tensor {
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
    /* The caller sets this to read a uint64 as the i64 that has the same bits. */
    bool holds_keys;
    /* The caller sets this to get a note if a whole number is rounded as it is stored. */
    bool notes_rounding;
} gr_tensor;

typedef enum gr_tensor_format { GR_NPY, GR_SAFETENSORS } gr_tensor_format;

/* Sets the type of the elements from the format's name for it. Returns false if there is none. */
bool gr_tensor_set_type(gr_tensor *tensor, gr_tensor_format format, gr_string_view name);

/* Finds how many bytes the stored type and shape need, and refuses a shape that is too large. */
bool gr_tensor_measure(const gr_tensor *tensor, uint64_t *bytes);

/* Returns whether the file holds the array's elements in their order, and no others among them. */
bool gr_tensor_is_in_order(const gr_tensor *tensor);

/* Returns whether the bytes at `tensor->data` are already what gr_tensor_read() would give. */
bool gr_tensor_is_stored_as(const gr_tensor *tensor, gpureduce_dtype dtype);

bool gr_tensor_read(const gr_tensor *tensor, void *data, gpureduce_dtype dtype);

/* Reads `count` elements, from element `first` on, of a tensor that is in order. */
bool gr_tensor_read_part(const gr_tensor *tensor, uint64_t first, uint64_t count, void *data,
                         gpureduce_dtype dtype);
void gr_tensor_close(gr_tensor *tensor);

#endif
