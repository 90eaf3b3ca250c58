/* Reads the header of a .safetensors file, which is the length of the header in 8 little-endian
 * bytes, the header, and the data. The header is JSON, and its offsets count from the start of the
 * data:
 *
 * {"weight": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {}}
 *
 * Each error's message lacks its subject, which is the file: "is truncated: ...". */
#ifndef GR_PROTO_FILE_SAFETENSORS_H
#define GR_PROTO_FILE_SAFETENSORS_H

#include "proto/base/error.h"

#include <jansson.h>
#include <stdbool.h>

enum { GR_SAFETENSORS_LENGTH_BYTES = sizeof(uint64_t), GR_SAFETENSORS_MAX_AXES = 64 };

#define GR_SAFETENSORS_METADATA "__metadata__"

typedef struct gr_safetensors_header {
    json_t *json; /* the caller frees it with json_decref() */
    uint64_t data_offset, file_bytes;
} gr_safetensors_header;

typedef struct gr_safetensors_entry {
    const char *name, *type;
    int axes;
    uint64_t shape[GR_SAFETENSORS_MAX_AXES];
    uint64_t begin, end;
} gr_safetensors_entry;

/* Whether a file that starts with these bytes has this format. */
bool gr_safetensors_detect(const char *start, size_t size);

/* `start` holds the first `size` bytes of the file. A header that goes beyond them is refused. */
gpureduce_status gr_safetensors_parse(gr_safetensors_header *header, const char *start, size_t size,
                                      uint64_t file_bytes, gr_error *error);

/* Reads the entry of one tensor. Its strings last as long as `name` and the header do. */
gpureduce_status gr_safetensors_find(const gr_safetensors_header *header, const char *name,
                                     gr_safetensors_entry *entry, gr_error *error);

/* Checks that the tensor has `bytes` and lies within the file, and gives its offset there. */
gpureduce_status gr_safetensors_locate(const gr_safetensors_header *header,
                                       const gr_safetensors_entry *entry, uint64_t bytes,
                                       uint64_t *offset, gr_error *error);

#endif
