#include "client/cli/formats/safetensors.h"

#include "client/cli/base/report.h"
#include "proto/file/safetensors.h"

#include <sys/param.h>

enum {
    /* This is room for about 150,000 tensors, and bounds the memory that parsing takes. */
    MAX_HEADER_BYTES = 16 << 20,
    NAMES_SHOWN = 1000 /* The most bytes of names that an error message lists. */
};

bool gr_is_safetensors(const gr_file_source *source)
{
    return gr_safetensors_detect(source->bytes.at, source->bytes.length);
}

static bool refuse_file(const gr_file_source *source, const gr_error *error)
{
    return gr_refuse("%s %s", source->name, error->message);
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

static bool read_entry(gr_tensor *tensor, const gr_safetensors_header *header, const char *name)
{
    _Static_assert((int)GR_MAX_AXES == GR_SAFETENSORS_MAX_AXES, "an entry's shape must fit");
    const gr_file_source *source = tensor->source;
    gr_safetensors_entry entry;
    gr_error error;
    if (gr_safetensors_find(header, name, &entry, &error) != GPUREDUCE_OK)
        return refuse_file(source, &error);
    if (!gr_tensor_set_type(tensor, GR_SAFETENSORS, gr_string_view_of(entry.type)))
        return gr_refuse("%s: \"%s\" has the unsupported type %s", source->name, name,
                         entry.type) ||
               gr_hint("Save booleans, integers, or floats of 16 bits or more.");
    tensor->stored.axes = entry.axes;
    memcpy(tensor->stored.size, entry.shape, (size_t)entry.axes * sizeof *entry.shape);
    tensor->shape = tensor->stored;
    tensor->pick.count = gr_nd_shape_cols(&tensor->shape);

    uint64_t bytes = 0;
    uint64_t offset = 0;
    if (!gr_tensor_measure(tensor, &bytes))
        return false;
    if (gr_safetensors_locate(header, &entry, bytes, &offset, &error) != GPUREDUCE_OK)
        return refuse_file(source, &error);
    tensor->data = source->bytes.at + offset;
    return true;
}

bool gr_safetensors_open(gr_tensor *tensor, gr_file_source *source, const char *name)
{
    *tensor = (gr_tensor){.source = source};
    size_t size = MIN(source->bytes.length, GR_SAFETENSORS_LENGTH_BYTES + MAX_HEADER_BYTES);
    gr_safetensors_header header;
    gr_error error;
    if (gr_safetensors_parse(&header, source->bytes.at, size, source->bytes.length, &error))
        return refuse_file(source, &error);
    json_object_del(header.json, GR_SAFETENSORS_METADATA);
    bool done =
        choose_tensor(header.json, source->name, &name) && read_entry(tensor, &header, name);
    json_decref(header.json);
    return done;
}
