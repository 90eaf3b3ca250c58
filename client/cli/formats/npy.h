/* Reads NumPy's .npy format, versions 1 to 3. */
#ifndef GR_CLIENT_CLI_FORMATS_NPY_H
#define GR_CLIENT_CLI_FORMATS_NPY_H

#include "client/cli/formats/tensor.h"

#define GR_NPY_MAGIC "\x93NUMPY"

bool gr_is_npy(const gr_file_source *source);

/* Reads and checks the header. The source must outlive the tensor, and the tensor must be closed
 * even if this fails. */
bool gr_npy_open(gr_tensor *npy, gr_file_source *source, const char *pick);

#endif
