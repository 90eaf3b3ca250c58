/* Finds a tensor in a .safetensors file. */
#ifndef GR_CLIENT_CLI_FORMATS_SAFETENSORS_H
#define GR_CLIENT_CLI_FORMATS_SAFETENSORS_H

#include "client/cli/formats/tensor.h"

bool gr_is_safetensors(const gr_file_source *source);

/* Reads the header, and checks its entry for the tensor `name`, which may be NULL if the file has
 * only one. The source must outlive the tensor. */
bool gr_safetensors_open(gr_tensor *tensor, gr_file_source *source, const char *name);

#endif
