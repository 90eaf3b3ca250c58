/* The arrays that a command reads: from .npy, .safetensors, text or standard input, or by @NAME.
 *
 * Files are opened and checked before any daemon is needed, and are read only afterwards. Inputs
 * that name the same file share its bytes, so several columns can come from one pipe.
 */
#ifndef GR_CLIENT_CLI_IO_INPUT_H
#define GR_CLIENT_CLI_IO_INPUT_H

#include "client/cli/formats/tensor.h"
#include "client/cli/formats/text.h"
#include "client/cli/io/remote.h"
#include "proto/job/operations.h"

typedef enum gr_input_kind { GR_NO_INPUT, GR_NAMED, GR_TENSOR, GR_TEXT } gr_input_kind;

typedef struct gr_input {
    gr_input_kind kind;
    const char *spec;
    gr_nd_shape shape;
    /* Its type before any conversion. For @NAME, gr_inputs_connect() sets this. */
    gpureduce_dtype dtype;

    gpureduce_array named;
    char *path;
    gr_file_source source; /* This is unused if an earlier input opened the same file. */
    gr_tensor tensor;
    gr_text text;
    gpureduce_array converted; /* What gr_input_view() has allocated, if anything. */
} gr_input;

typedef struct gr_inputs {
    gr_input of[GR_OUT + 1]; /* The inputs are indexed by role. */
    bool has_dtype; /* The user chose the type with --dtype, so rounding to it needs no note. */
} gr_inputs;

/* These are the steps of opening an input, for a caller that has no roles. The first splits
 * FILE:PICK, or finds that the input is @NAME, which gr_input_find() opens. The second tells a
 * tensor from text, of which it leaves a stream unread. `holder` is the input that opened the file.
 */
bool gr_input_name(gr_input *input, const char *spec, const char **pick);
bool gr_input_open_file(gr_input *input);
bool gr_input_open_tensor(gr_input *input, gr_input *holder, const char *pick,
                          const gr_missing *missing);
bool gr_input_find(gr_input *input, const gr_remote *remote);
void gr_input_close(gr_input *input);

/* Opens one input. The inputs must be opened in the order of their roles. */
bool gr_inputs_open(gr_inputs *inputs, gr_role role, const char *spec, const gr_dialect *dialect,
                    const gr_missing *missing);

/* Connects to the daemon and opens the named inputs. A private daemon may be started only if there
 * are no named inputs and `needs_persistence` is false. */
bool gr_inputs_connect(gr_inputs *inputs, gr_remote *remote, bool needs_persistence);
void gr_inputs_close(gr_inputs *inputs);

/* These return the rule for a cell that holds no number: among values, in an index, and among
 * ids, where no number is free to stand for it. */
gr_missing gr_missing_value(const gr_missing *given);
gr_missing gr_missing_index(uint32_t job_flags);
gr_missing gr_missing_key(void);

/* Returns whether the input is a tensor of uint8, as packed rows are. */
bool gr_input_is_bytes(const gr_input *input);

/* Gives the input a quantised type, and the shape that its bytes have as rows of that type. */
bool gr_input_take_as_packed(gr_input *input, gpureduce_dtype dtype);

/* Returns an array with no memory, of the shape that the input has when it is loaded as `dtype`. */
gpureduce_array gr_input_outline(const gr_input *input, gpureduce_dtype dtype);

/* Returns the type to load the input as where integers are required. A file's 3.0 is accepted as
 * 3. */
gpureduce_dtype gr_input_integer_dtype(const gr_input *input);

/* Gives shared memory to an array from gr_input_outline(), and reads the input into it. */
bool gr_input_load(const gr_input *input, const gr_remote *remote, gpureduce_array *array);

/* Points `part` at the input's values in ordinary memory, from `offset` bytes into them on. They
 * last until the next view, which must have the same type, and must not be written. A tensor that
 * needs no conversion is used where it lies, and one in C order is converted a part at a time. */
bool gr_input_view(gr_input *input, uint64_t offset, gpureduce_array *part);

/* Loads each input that the job only reads, into the outline that the job has for it. A large
 * tensor that needs no conversion is streamed by each job, and anything else goes to shared memory.
 */
bool gr_inputs_load(gr_inputs *inputs, const gr_remote *remote, gpureduce_job *job);

#endif
