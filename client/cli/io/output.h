/* Where results go: standard output, a file whose extension picks the format, or @NAME.
 *
 * An output is opened before the job runs, so that a bad path costs no work and loses no data.
 */
#ifndef GR_CLIENT_CLI_IO_OUTPUT_H
#define GR_CLIENT_CLI_IO_OUTPUT_H

#include "client/cli/formats/atomic_file.h"
#include "client/cli/formats/writer.h"
#include "client/cli/io/remote.h"

typedef enum gr_format { GR_AS_TEXT, GR_AS_JSON, GR_AS_NPY, GR_AS_NAME } gr_format;

typedef struct gr_output {
    const char *spec; /* NULL until opened */
    gr_format format;
    char separator;
    gr_draft draft;
} gr_output;

/* NULL is standard output. */
bool gr_output_open(gr_output *output, const char *spec, bool json);

/* The memory that a result for this output should lie in. */
gpureduce_memory gr_output_memory(const gr_output *output);

bool gr_output_write(gr_output *output, const gr_remote *remote, const gpureduce_array *array,
                     const gr_shape *shape);

/* Writes vectors, a line each. Not for @NAME. */
bool gr_output_write_lines(gr_output *output, const gr_result *vectors, int count);

/* The width of the terminal that plain text would go to, or 0. */
int gr_output_terminal_width(const gr_output *output);

/* Gives the files their names, once all of them are whole. Passes over unopened outputs. */
bool gr_outputs_commit(gr_output *outputs, int count);
void gr_outputs_close(gr_output *outputs, int count);

#endif
