#include "proto/file/safetensors.h"

#include <inttypes.h>
#include <string.h>

#define REFUSE(...) gr_fail(error, GPUREDUCE_INVALID, __VA_ARGS__)

enum { LENGTH_BYTES = GR_SAFETENSORS_LENGTH_BYTES };

/* Returns the header's length if the file has a brace where a header starts, and otherwise 0. */
static uint64_t header_length(const char *start, size_t size)
{
    uint64_t length = 0;
    if (size > LENGTH_BYTES && start[LENGTH_BYTES] == '{')
        memcpy(&length, start, LENGTH_BYTES);
    return length;
}

/* No encoding of text has the zero bytes that make a length this small. */
bool gr_safetensors_detect(const char *start, size_t size)
{
    return header_length(start, size) && header_length(start, size) <= UINT32_MAX;
}

gpureduce_status gr_safetensors_parse(gr_safetensors_header *header, const char *start, size_t size,
                                      uint64_t file_bytes, gr_error *error)
{
    uint64_t length = header_length(start, size);
    if (!gr_safetensors_detect(start, size))
        return REFUSE("is truncated or not .safetensors: it lacks the format's first bytes");
    if (LENGTH_BYTES + length > file_bytes)
        return REFUSE("is truncated: it ends within its header, at byte %" PRIu64, file_bytes);
    if (LENGTH_BYTES + length > size)
        return REFUSE("has a header of %" PRIu64 " bytes, but the most is %zu", length,
                      size - LENGTH_BYTES);
    json_error_t problem;
    *header = (gr_safetensors_header){
        json_loadb(start + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &problem),
        LENGTH_BYTES + length, file_bytes};
    return header->json ? GPUREDUCE_OK : REFUSE("has a damaged header: %s", problem.text);
}

/* Reads a list of at most `capacity` counts. Returns its length, or -1 if it is anything else. */
static int read_counts(const json_t *list, uint64_t *counts, size_t capacity)
{
    if (!json_is_array(list) || json_array_size(list) > capacity)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_integer(item) || json_integer_value(item) < 0)
            return -1;
        counts[i] = (uint64_t)json_integer_value(item);
    }
    return (int)json_array_size(list);
}

gpureduce_status gr_safetensors_find(const gr_safetensors_header *header, const char *name,
                                     gr_safetensors_entry *entry, gr_error *error)
{
    const json_t *fields = json_object_get(header->json, name);
    uint64_t offsets[2] = {0};
    entry->name = name;
    entry->type = json_string_value(json_object_get(fields, "dtype"));
    entry->axes =
        read_counts(json_object_get(fields, "shape"), entry->shape, GR_SAFETENSORS_MAX_AXES);
    if (!entry->type || entry->axes < 0 ||
        read_counts(json_object_get(fields, "data_offsets"), offsets, 2) != 2)
        return REFUSE(
            "has a damaged header: \"%.120s\" needs a dtype, a shape and two data_offsets", name);
    entry->begin = offsets[0];
    entry->end = offsets[1];
    return GPUREDUCE_OK;
}

gpureduce_status gr_safetensors_locate(const gr_safetensors_header *header,
                                       const gr_safetensors_entry *entry, uint64_t bytes,
                                       uint64_t *offset, gr_error *error)
{
    if (entry->end < entry->begin || entry->end - entry->begin != bytes)
        return REFUSE("has a damaged header: \"%.120s\" lies from byte %" PRIu64 " to %" PRIu64
                      ", but its type and shape need %" PRIu64 " bytes",
                      entry->name, entry->begin, entry->end, bytes);
    if (entry->end > header->file_bytes - header->data_offset)
        return REFUSE("is truncated: \"%.120s\" ends at byte %" PRIu64
                      ", but the file has %" PRIu64,
                      entry->name, header->data_offset + entry->end, header->file_bytes);
    *offset = header->data_offset + entry->begin;
    return GPUREDUCE_OK;
}
