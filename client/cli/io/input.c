/* Opens each input by its kind, and loads it into memory. */
#include "client/cli/io/input.h"

#include "client/cli/base/report.h"
#include "client/cli/io/local_array.h"
#include "proto/job/job.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

static bool exists(const char *path)
{
    return strcmp(path, "-") == 0 || access(path, F_OK) == 0;
}

/* Splits "FILE:PICK" in place, and returns the pick or NULL. Both parts may contain colons, so the
 * path is the longest prefix that exists as a file. */
static const char *cut_pick(char *spec)
{
    if (exists(spec))
        return NULL;
    for (char *at = spec + strlen(spec); at > spec; at--) {
        if (*at != ':')
            continue;
        *at = '\0';
        if (exists(spec))
            return at + 1;
        *at = ':';
    }
    return NULL;
}

static bool is_named_npy(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".npy") == 0;
}

/* Opens the input's file, unless an earlier input has opened it already. Returns the input that
 * holds the file's bytes, whose `kind` is set, or NULL on failure. */
static gr_input *open_source(gr_inputs *inputs, gr_input *input)
{
    for (gr_input *other = inputs->of; other < input; other++)
        if (other->path && strcmp(other->path, input->path) == 0)
            return other;
    if (!gr_file_source_open(&input->source, input->path))
        return NULL;
    input->kind = gr_is_npy(&input->source) || is_named_npy(input->path) ? GR_NPY : GR_TEXT;
    return input->kind == GR_NPY || gr_file_source_decode(&input->source) ? input : NULL;
}

/* Prints a note if the first line is "0", which is the header that pandas writes for an unnamed
 * column. */
static void note_unnamed_header(const gr_text *text)
{
    gr_cursor row = text->layout.data;
    if (!text->layout.header.in_row && text->rows > 1 && gr_cursor_row(&row) == GR_FIELDS &&
        gr_same_name(gr_row_field(row, 0), gr_string_view_of("0")))
        gr_note("%s: its first line is read as data, since --header describes only the first text "
                "file; if \"0\" is a header, make it a word",
                text->source->name);
}

/* Opens a text input. The text options describe the first text file. Applied to a second file that
 * is clean, --header or --footer would drop a row, so another file gets them only if it cannot be
 * read without them. Weights are tried with --decimal first, because 1.500 is valid under both
 * marks. */
static bool open_text(gr_inputs *inputs, gr_input *input, gr_input *holder, const char *pick,
                      const gr_dialect *dialect, const gr_missing *missing)
{
    const gr_input *first = inputs->of;
    while (first->kind != GR_TEXT)
        first++;
    bool is_further = holder != first && input != &inputs->of[GR_OUT];
    if (is_further) {
        const gr_dialect tries[] = {{.decimal = dialect->decimal}, {0}};
        bool marked = dialect->decimal && input == &inputs->of[GR_WEIGHTS];
        for (size_t i = marked ? 0 : 1; i < sizeof tries / sizeof *tries; i++) {
            if (gr_text_open(&input->text, &holder->source, pick, &tries[i], missing)) {
                if (dialect->header)
                    note_unnamed_header(&input->text);
                return true;
            }
            gr_text_close(&input->text);
        }
    }
    if (!gr_text_open(&input->text, &holder->source, pick, dialect, missing))
        return false;
    if (is_further && (dialect->header || dialect->skip || dialect->footer))
        gr_text_note_lost_row(&input->text);
    return true;
}

bool gr_inputs_open(gr_inputs *inputs, gr_role role, const char *spec, const gr_dialect *dialect,
                    const gr_missing *missing)
{
    gr_input *input = &inputs->of[role];
    input->spec = spec;
    if (spec[0] == '@') {
        input->kind = GR_NAMED;
        return true;
    }
    input->path = strdup(spec);
    if (!input->path)
        return gr_refuse("memory ran out");
    const char *pick = cut_pick(input->path);
    gr_input *holder = open_source(inputs, input);
    if (!holder)
        return false;
    input->kind = holder->kind;
    bool is_npy = input->kind == GR_NPY;
    if (is_npy ? !gr_npy_open(&input->npy, &holder->source, pick)
               : !open_text(inputs, input, holder, pick, dialect, missing))
        return false;
    input->npy.holds_values = missing->among_values;
    input->npy.notes_rounding = input->text.notes_rounding = !inputs->has_dtype;
    input->shape = is_npy ? input->npy.shape : input->text.shape;
    input->dtype = is_npy ? input->npy.dtype : input->text.dtype;
    return true;
}

bool gr_inputs_connect(gr_inputs *inputs, gr_remote *remote, bool needs_persistence)
{
    for (int role = 0; role <= GR_OUT; role++)
        needs_persistence |= inputs->of[role].kind == GR_NAMED;
    if (needs_persistence ? !gr_remote_open(remote) : !gr_remote_open_or_start(remote))
        return false;
    for (gr_input *input = inputs->of; input <= &inputs->of[GR_OUT]; input++) {
        if (input->kind != GR_NAMED)
            continue;
        if (!gr_remote_find(remote, input->spec + 1, &input->named))
            return false;
        input->shape = gr_nd_shape_of(input->named.rows, input->named.cols);
        input->dtype = input->named.dtype;
    }
    return true;
}

void gr_inputs_close(gr_inputs *inputs)
{
    for (gr_input *input = inputs->of; input <= &inputs->of[GR_OUT]; input++) {
        gr_local_array_free(&input->converted);
        gr_npy_close(&input->npy);
        gr_text_close(&input->text);
        gr_file_source_close(&input->source);
        free(input->path);
        input->path = NULL;
    }
}

gr_missing gr_missing_value(const gr_missing *given)
{
    return (gr_missing){.allowed = given->allowed,
                        .value = given->value,
                        .hint = "To give such cells a value, use --missing nan or --missing 0.",
                        .among_values = true};
}

gr_missing gr_missing_index(uint32_t job_flags)
{
    return (gr_missing){.allowed = (job_flags & GPUREDUCE_SKIP_INVALID) != 0,
                        .value = gr_integer_value(-1),
                        .hint =
                            "An index counts from 0. To drop other entries, use --skip-invalid.",
                        .in_index = true};
}

gpureduce_array gr_input_outline(const gr_input *input, gpureduce_dtype dtype)
{
    return gpureduce_array_at(NULL, dtype, gr_nd_shape_rows(&input->shape),
                              gr_nd_shape_cols(&input->shape));
}

gpureduce_dtype gr_input_integer_dtype(const gr_input *input)
{
    return input->kind == GR_NAMED || input->dtype == GPUREDUCE_I32 ? input->dtype : GPUREDUCE_I64;
}

static bool use_named(const gr_input *input, gpureduce_array *array)
{
    if (array->dtype != input->dtype)
        return gr_refuse("%s is %s, but %s is needed, and a named array is not converted",
                         input->spec, gr_dtype_word(input->dtype), gr_dtype_word(array->dtype));
    *array = input->named;
    return true;
}

static bool read_file(const gr_input *input, const gpureduce_array *array)
{
    return input->kind == GR_NPY ? gr_npy_read(&input->npy, array->data, array->dtype)
                                 : gr_text_read(&input->text, array->data, array->dtype);
}

static bool is_usable_in_place(const gr_input *input, gpureduce_dtype dtype)
{
    return input->kind == GR_NPY && gr_npy_is_stored_as(&input->npy, dtype) &&
           (uintptr_t)input->npy.data % gr_dtype_size(dtype) == 0;
}

bool gr_input_load(const gr_input *input, const gr_remote *remote, gpureduce_array *array)
{
    if (input->kind == GR_NAMED)
        return use_named(input, array);
    return gr_remote_allocate(remote, GPUREDUCE_HOST, array) && read_file(input, array);
}

bool gr_input_view(gr_input *input, gpureduce_array *array)
{
    if (input->kind == GR_NAMED)
        return use_named(input, array);
    if (is_usable_in_place(input, array->dtype)) {
        array->data = (char *)input->npy.data;
        return true;
    }
    if (!gr_local_array_new(array, &input->converted))
        return false;
    *array = input->converted;
    return read_file(input, array);
}

bool gr_input_load_for_reading(gr_input *input, const gr_remote *remote, gpureduce_array *array)
{
    enum { MAX_PINNED_BYTES = 16 << 20 };
    if (gr_array_bytes(array) <= MAX_PINNED_BYTES || !is_usable_in_place(input, array->dtype))
        return gr_input_load(input, remote, array);
    gpureduce_allow_staging(remote->client);
    return gr_input_view(input, array);
}
