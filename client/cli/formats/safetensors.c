/* A .safetensors file is the length of its header in 8 little-endian bytes, the header, and the
 * data. The header is JSON, and its offsets count from the start of the data:
 *
 * {"weight": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {}}
 */
#include "client/cli/formats/safetensors.h"

#include "client/cli/base/report.h"

#include <inttypes.h>
#include <jansson.h>

enum {
    LENGTH_BYTES = sizeof(uint64_t),
    /* This is room for about 150,000 tensors, and bounds the memory that parsing takes. */
    MAX_HEADER_BYTES = 16 << 20,
    NAMES_SHOWN = 1000 /* The most bytes of names that an error message lists. */
};

/* Returns the header's length if the file has a brace where a header starts, and otherwise 0. */
static uint64_t header_length(const gr_file_source *source)
{
    uint64_t length = 0;
    if (source->bytes.length > LENGTH_BYTES && source->bytes.at[LENGTH_BYTES] == '{')
        memcpy(&length, source->bytes.at, LENGTH_BYTES);
    return length;
}

/* No encoding of text has the zero bytes that make a length this small. */
bool gr_is_safetensors(const gr_file_source *source)
{
    return header_length(source) && header_length(source) <= UINT32_MAX;
}

static bool check_header_length(const gr_file_source *source)
{
    uint64_t length = header_length(source);
    if (!gr_is_safetensors(source))
        return gr_refuse("%s is truncated or not .safetensors: it lacks the format's first bytes",
                         source->name);
    if (length > source->bytes.length - LENGTH_BYTES)
        return gr_refuse("%s is truncated: it ends within its header, at byte %zu", source->name,
                         source->bytes.length);
    return length <= MAX_HEADER_BYTES ||
           gr_refuse("%s has a header of %" PRIu64 " bytes, but the most is %d", source->name,
                     length, MAX_HEADER_BYTES);
}

static bool hint_names(json_t *header)
{
    char names[NAMES_SHOWN] = "";
    size_t length = 0;
    for (void *at = json_object_iter(header); at && length < sizeof names;
         at = json_object_iter_next(header, at))
        length += (size_t)snprintf(names + length, sizeof names - length, "%s\"%s\"",
                                   length ? ", " : "", json_object_iter_key(at));
    return gr_hint("Pick one with FILE:TENSOR. Its tensors are %s%s.", names,
                   length < sizeof names ? "" : "..");
}

/* Makes sure that `*name` is that of a tensor. If it is NULL, it becomes that of the only one. */
static bool choose_tensor(json_t *header, const char *file, const char **name)
{
    size_t count = json_object_size(header);
    if (count == 0)
        return gr_refuse("%s holds no tensor", file);
    if (!*name && count > 1)
        return gr_refuse("%s holds %zu tensors", file, count) || hint_names(header);
    if (!*name)
        *name = json_object_iter_key(json_object_iter(header));
    return json_object_get(header, *name) ||
           gr_refuse("%s has no tensor called \"%s\"", file, *name) || hint_names(header);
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

static bool locate_data(gr_tensor *tensor, const char *name, uint64_t begin, uint64_t end)
{
    const gr_file_source *source = tensor->source;
    uint64_t start = LENGTH_BYTES + header_length(source);
    uint64_t needed = 0;
    if (!gr_tensor_measure(tensor, &needed))
        return false;
    if (end != begin + needed)
        return gr_refuse("%s: \"%s\" lies from byte %" PRIu64 " to %" PRIu64
                         ", but its type and shape need %" PRIu64 " bytes",
                         source->name, name, begin, end, needed);
    if (end > source->bytes.length - start)
        return gr_refuse("%s is truncated: \"%s\" ends at byte %" PRIu64 ", but the file has %zu",
                         source->name, name, start + end, source->bytes.length);
    tensor->data = source->bytes.at + start + begin;
    return true;
}

static bool read_entry(gr_tensor *tensor, const char *name, const json_t *entry)
{
    const char *file = tensor->source->name;
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    gr_nd_shape *shape = &tensor->stored;
    uint64_t offsets[2] = {0};
    shape->axes = read_counts(json_object_get(entry, "shape"), shape->size, GR_MAX_AXES);
    if (!type || shape->axes < 0 ||
        read_counts(json_object_get(entry, "data_offsets"), offsets, 2) != 2)
        return gr_refuse("%s has a damaged header: \"%s\" needs a dtype, a shape and two "
                         "data_offsets",
                         file, name);
    if (!gr_tensor_set_type(tensor, GR_SAFETENSORS, gr_string_view_of(type)))
        return gr_refuse("%s: \"%s\" has the unsupported type %s", file, name, type) ||
               gr_hint("Save booleans, integers, or floats of 16 bits or more.");
    tensor->shape = *shape;
    tensor->pick.count = gr_nd_shape_cols(shape);
    return locate_data(tensor, name, offsets[0], offsets[1]);
}

bool gr_safetensors_open(gr_tensor *tensor, gr_file_source *source, const char *name)
{
    *tensor = (gr_tensor){.source = source};
    if (!check_header_length(source))
        return false;
    json_error_t error;
    json_t *header = json_loadb(source->bytes.at + LENGTH_BYTES, header_length(source),
                                JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return gr_refuse("%s has a damaged header: %s", source->name, error.text);
    json_object_del(header, "__metadata__");
    bool done = choose_tensor(header, source->name, &name) &&
                read_entry(tensor, name, json_object_get(header, name));
    json_decref(header);
    return done;
}
