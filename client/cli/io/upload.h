/* Moves an input into device memory a piece at a time, so that a tensor of any size passes through
 * a few MiB of the command's memory. Rows are quantised as they arrive, so the device needs room
 * only for their stored form. */
#ifndef GR_CLIENT_CLI_IO_UPLOAD_H
#define GR_CLIENT_CLI_IO_UPLOAD_H

#include "client/cli/io/input.h"

/* Gives `array`, whose type and shape must be set, a new buffer on the device, and fills it with
 * the input's rows from `first_row` on. The caller frees the buffer, even after a failure. */
bool gr_upload(gr_input *input, const gr_remote *remote, gpureduce_memory memory,
               uint64_t first_row, gpureduce_array *array);

#endif
