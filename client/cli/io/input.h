/* The arrays that a command reads: .npy, text, standard input or @NAME.
 *
 * Files are opened and checked before any daemon is needed, and then read straight into shared
 * memory. Inputs that name one file share its bytes, so several columns can come from one pipe.
 */
#ifndef GR_CLIENT_CLI_IO_INPUT_H
#define GR_CLIENT_CLI_IO_INPUT_H

#include "client/cli/formats/npy.h"
#include "client/cli/formats/text.h"
#include "client/cli/io/remote.h"

typedef enum gr_input_kind { GR_NO_INPUT, GR_NAMED, GR_NPY, GR_TEXT } gr_input_kind;

typedef struct gr_input {
    gr_input_kind kind;
    const char *spec;
    gr_shape shape;
    gpureduce_dtype dtype; /* its own; that of @NAME is known after gr_inputs_connect() */

    gpureduce_array named;
    char *path;
    gr_file_source source; /* unused if an earlier input has the file */
    gr_npy npy;
    gr_text text;
} gr_input;

typedef struct gr_inputs {
    gr_input of[GR_OUT + 1]; /* by role */
} gr_inputs;

/* Opens inputs in the order of their roles. */
bool gr_inputs_open(gr_inputs *inputs, gr_role role, const char *spec, const gr_dialect *dialect,
                    const gr_missing *missing);

/* Connects, and finds the named inputs. A private daemon will do only if there are none, and
 * `lasting` is false. */
bool gr_inputs_connect(gr_inputs *inputs, gr_remote *remote, bool needs_persistence);
void gr_inputs_close(gr_inputs *inputs);

/* What a cell without a number means: among values, and among row numbers. */
gr_missing gr_missing_value(const gr_missing *given);
gr_missing gr_missing_index(uint32_t job_flags);

/* The type and shape that the input has once loaded as `dtype`, with no memory. */
gpureduce_array gr_input_outline(const gr_input *input, gpureduce_dtype dtype);

/* The type to load it as where whole numbers are needed: 3.0 will do for 3. */
gpureduce_dtype gr_input_integer_dtype(const gr_input *input);

/* Fills in the memory of an outline. */
bool gr_input_load(const gr_input *input, const gr_remote *remote, gpureduce_array *array);

#endif
