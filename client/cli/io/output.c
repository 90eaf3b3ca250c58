/* Chooses the format of each output, and writes results to it. */
#include "client/cli/io/output.h"

#include "client/cli/base/report.h"
#include "client/cli/base/unicode.h"

#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>

enum { USUAL_TERMINAL_WIDTH = 80 };

/* Returns whether the extension belongs to a format that the command cannot write. Writing plain
 * text under such a name would cause an error only later, in the program that opens the file. */
static bool is_unsupported_format(const char *extension)
{
    static const char *const unsupported[] = {
        ".gz",     ".bz2",  ".xz",      ".zst",         ".zstd", ".lz4",     ".lzma",    ".br",
        ".z",      ".zip",  ".7z",      ".tar",         ".tgz",  ".npz",     ".pkl",     ".pickle",
        ".joblib", ".pt",   ".pth",     ".safetensors", ".onnx", ".h5",      ".hdf5",    ".hdf",
        ".nc",     ".mat",  ".rds",     ".rdata",       ".zarr", ".parquet", ".feather", ".arrow",
        ".orc",    ".avro", ".msgpack", ".sqlite",      ".db",   ".xlsx",    ".xlsm",    ".xls",
        ".ods",    ".xml",  ".html",    ".pdf",         ".png",  NULL};
    return extension && gr_among_names(gr_string_view_of(extension), unsupported);
}

bool gr_output_open(gr_output *output, const char *spec, bool json)
{
    static const struct {
        const char *extension;
        gr_format format;
        char separator;
    } formats[] = {{".npy", GR_AS_NPY, 0},
                   {".json", GR_AS_JSON, 0},
                   {".csv", GR_AS_TEXT, ','},
                   {".tsv", GR_AS_TEXT, '\t'}};
    output->spec = spec ? spec : "-";
    output->format = json ? GR_AS_JSON : GR_AS_TEXT;
    output->separator = ' ';
    if (output->spec[0] == '@') {
        output->format = GR_AS_NAME;
        return true;
    }
    const char *extension = strrchr(output->spec, '.');
    if (is_unsupported_format(extension))
        return gr_misuse("%s asks for a format that gpureduce does not write", spec) ||
               gr_hint("Use .npy, .csv, .tsv, .json or .txt.");
    for (size_t i = 0; extension && i < sizeof formats / sizeof *formats; i++) {
        if (strcasecmp(extension, formats[i].extension) != 0)
            continue;
        if (json && formats[i].format != GR_AS_JSON)
            return gr_misuse("--json does not go with %s, whose name asks for another format",
                             spec);
        output->format = formats[i].format;
        output->separator = formats[i].separator;
    }
    return gr_atomic_file_open(&output->file, output->spec);
}

bool gr_output_open_extra(gr_output *output, const char *spec, bool json)
{
    return !spec || gr_output_open(output, spec, json && strcmp(spec, "-") == 0);
}

gpureduce_memory gr_output_memory(const gr_output *output)
{
    return output->format == GR_AS_NAME ? GPUREDUCE_DEVICE : GPUREDUCE_HOST;
}

bool gr_output_write(gr_output *output, const gr_remote *remote, const gpureduce_array *array,
                     const gr_nd_shape *shape)
{
    gr_result result = {array->data, array->dtype, *shape};
    switch (output->format) {
    case GR_AS_NAME:
        return gr_succeeded(gpureduce_put(remote->client, output->spec + 1, array, 0));
    case GR_AS_NPY:
        gr_write_npy(output->file.stream, &result, 1);
        break;
    case GR_AS_JSON:
        gr_write_json(output->file.stream, &result);
        break;
    case GR_AS_TEXT:
        gr_write_text(output->file.stream, &result, output->separator);
        break;
    }
    return true;
}

static bool write_stacked(const gr_output *output, const gr_result *vectors, int count)
{
    for (int i = 1; i < count; i++)
        if (vectors[i].dtype != vectors[0].dtype ||
            vectors[i].shape.size[0] != vectors[0].shape.size[0])
            return gr_misuse("%s cannot hold outputs of different types or lengths",
                             output->spec) ||
                   gr_hint("Give one -o for each output.");
    gr_write_npy(output->file.stream, vectors, count);
    return true;
}

bool gr_output_write_lines(gr_output *output, const gr_result *vectors, int count)
{
    if (output->format == GR_AS_NPY)
        return write_stacked(output, vectors, count);
    for (int i = 0; i < count; i++) {
        uint64_t length = vectors[i].shape.size[0];
        gr_result line = {vectors[i].data, vectors[i].dtype, {2, {1, length}}};
        if (output->format == GR_AS_JSON)
            gr_write_json(output->file.stream, &vectors[i]);
        else if (length)
            gr_write_text(output->file.stream, &line, output->separator);
        else
            fputc('\n', output->file.stream);
    }
    return true;
}

void gr_output_write_table(gr_output *output, const gr_named_table *table)
{
    FILE *stream = output->file.stream;
    gr_progress_clear();
    if (output->format == GR_AS_JSON)
        gr_write_json_table(stream, table);
    else if (gr_output_terminal_width(output))
        gr_write_aligned(stream, table);
    else
        gr_write_delimited(stream, table, output->separator == '\t' ? '\t' : ',');
}

int gr_output_terminal_width(const gr_output *output)
{
    struct winsize size;
    if (output->format != GR_AS_TEXT || ioctl(fileno(output->file.stream), TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? size.ws_col : USUAL_TERMINAL_WIDTH;
}

bool gr_outputs_commit(gr_output *outputs, int count)
{
    for (int i = 0; i < count; i++)
        if (outputs[i].file.stream && !gr_atomic_file_flush(&outputs[i].file))
            return false;
    for (int i = 0; i < count; i++)
        if (outputs[i].file.stream && !gr_atomic_file_commit(&outputs[i].file))
            return false;
    return true;
}

void gr_outputs_close(gr_output *outputs, int count)
{
    for (int i = 0; i < count; i++)
        gr_atomic_file_close(&outputs[i].file);
}
