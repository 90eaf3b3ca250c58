/* The destinations of results: standard output, a file whose extension selects the format, or
 * @NAME.
 *
 * An output is opened before the job runs, so that a bad path wastes no work and loses no data.
 */
#ifndef GR_CLIENT_CLI_IO_OUTPUT_H
#define GR_CLIENT_CLI_IO_OUTPUT_H

#include "client/cli/formats/table_writer.h"
#include "client/cli/formats/writer.h"
#include "client/cli/io/atomic_file.h"
#include "client/cli/io/remote.h"

typedef enum gr_format { GR_AS_TEXT, GR_AS_JSON, GR_AS_NPY, GR_AS_NAME } gr_format;

typedef struct gr_output {
    const char *spec; /* This is NULL until the output is opened. */
    gr_format format;
    char separator;
    gr_atomic_file file;
} gr_output;

/* Opens an output. A NULL `spec` means standard output. */
bool gr_output_open(gr_output *output, const char *spec, bool json);

/* Opens an output beside the main one, unless `spec` is NULL. `json` applies only if it is "-". */
bool gr_output_open_extra(gr_output *output, const char *spec, bool json);

/* Returns the kind of memory in which a result for this output should be computed. */
gpureduce_memory gr_output_memory(const gr_output *output);

bool gr_output_write(gr_output *output, const gr_remote *remote, const gpureduce_array *array,
                     const gr_nd_shape *shape);

/* Writes each vector on a line of its own, or as one row of a .npy file. The output must not be
 * @NAME. */
bool gr_output_write_lines(gr_output *output, const gr_result *vectors, int count);

/* Writes a table as CSV, unless the output is JSON, .tsv or a terminal. It must not be .npy or
 * @NAME. */
void gr_output_write_table(gr_output *output, const gr_named_table *table);

/* Returns the width of the terminal if the output is plain text on one, and otherwise 0. */
int gr_output_terminal_width(const gr_output *output);

/* Flushes all the files, and only then renames each into place. Unopened outputs are skipped. */
bool gr_outputs_commit(gr_output *outputs, int count);
void gr_outputs_close(gr_output *outputs, int count);

#endif
