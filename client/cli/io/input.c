/* Opens each input by its kind, and loads it into memory. */
#include "client/cli/io/input.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/io/local_array.h"
#include "proto/job/job.h"

#include <inttypes.h>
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

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

/* The bytes decide a file's format. The name of one that has no known first bytes only chooses the
 * reader that will say so. */
static bool is_safetensors(const gr_input *holder)
{
    return gr_is_safetensors(&holder->source) ||
           (!gr_is_npy(&holder->source) && has_extension(holder->path, ".safetensors"));
}

static bool is_npy(const gr_input *holder)
{
    return gr_is_npy(&holder->source) || has_extension(holder->path, ".npy");
}

bool gr_input_name(gr_input *input, const char *spec, const char **pick)
{
    input->spec = spec;
    *pick = NULL;
    if (spec[0] == '@') {
        input->kind = GR_NAMED;
        return true;
    }
    input->path = strdup(spec);
    if (!input->path)
        return gr_refuse("memory ran out");
    *pick = cut_pick(input->path);
    return true;
}

bool gr_input_open_file(gr_input *input)
{
    if (!gr_file_source_open(&input->source, input->path))
        return false;
    input->kind = is_safetensors(input) || is_npy(input) ? GR_TENSOR : GR_TEXT;
    return input->kind == GR_TENSOR ? gr_file_source_complete(&input->source)
                                    : gr_file_source_decode(&input->source);
}

/* Opens the input's file, unless an earlier input has opened it already. Returns the input that
 * holds the file's bytes, whose `kind` is set, or NULL on failure. */
static gr_input *open_source(gr_inputs *inputs, gr_input *input)
{
    for (gr_input *other = inputs->of; other < input; other++)
        if (other->path && strcmp(other->path, input->path) == 0)
            return other;
    return gr_input_open_file(input) && gr_file_source_complete(&input->source) ? input : NULL;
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

bool gr_input_open_tensor(gr_input *input, gr_input *holder, const char *pick,
                          const gr_missing *missing)
{
    gr_tensor *tensor = &input->tensor;
    if (!(is_safetensors(holder) ? gr_safetensors_open(tensor, &holder->source, pick)
                                 : gr_npy_open(tensor, &holder->source, pick)))
        return false;
    input->shape = tensor->shape;
    input->dtype = tensor->dtype;
    tensor->holds_values = missing->among_values;
    tensor->holds_keys = missing->among_keys;
    return !tensor->holds_keys || tensor->kind == 'i' || tensor->kind == 'u' ||
           gr_refuse("%s holds %s, but ids must be integers", holder->source.name,
                     tensor->kind == 'b' ? "booleans" : "floats");
}

bool gr_inputs_open(gr_inputs *inputs, gr_role role, const char *spec, const gr_dialect *dialect,
                    const gr_missing *missing)
{
    gr_input *input = &inputs->of[role];
    const char *pick = NULL;
    if (!gr_input_name(input, spec, &pick))
        return false;
    if (input->kind == GR_NAMED)
        return true;
    gr_input *holder = open_source(inputs, input);
    if (!holder)
        return false;
    input->kind = holder->kind;
    bool is_tensor = input->kind == GR_TENSOR;
    if (is_tensor ? !gr_input_open_tensor(input, holder, pick, missing)
                  : !open_text(inputs, input, holder, pick, dialect, missing))
        return false;
    input->tensor.notes_rounding = input->text.notes_rounding = !inputs->has_dtype;
    if (!is_tensor) {
        input->shape = input->text.shape;
        input->dtype = input->text.dtype;
    }
    return true;
}

bool gr_input_find(gr_input *input, const gr_remote *remote)
{
    if (!gr_remote_find(remote, input->spec + 1, &input->named))
        return false;
    if (gr_is_keyed(&input->named))
        return gr_refuse_keyed(input->spec + 1);
    input->shape = gr_nd_shape_of(input->named.rows, input->named.cols);
    input->dtype = input->named.dtype;
    return true;
}

bool gr_inputs_connect(gr_inputs *inputs, gr_remote *remote, bool needs_persistence)
{
    for (int role = 0; role <= GR_OUT; role++)
        needs_persistence |= inputs->of[role].kind == GR_NAMED;
    if (needs_persistence ? !gr_remote_open(remote) : !gr_remote_open_or_start(remote))
        return false;
    for (gr_input *input = inputs->of; input <= &inputs->of[GR_OUT]; input++)
        if (input->kind == GR_NAMED && !gr_input_find(input, remote))
            return false;
    return true;
}

void gr_input_close(gr_input *input)
{
    gr_local_array_free(&input->converted);
    gr_tensor_close(&input->tensor);
    gr_text_close(&input->text);
    gr_file_source_close(&input->source);
    free(input->path);
    input->path = NULL;
}

void gr_inputs_close(gr_inputs *inputs)
{
    for (gr_input *input = inputs->of; input <= &inputs->of[GR_OUT]; input++)
        gr_input_close(input);
}

gr_missing gr_missing_value(const gr_missing *given)
{
    gr_missing rule = *given;
    rule.among_values = true;
    rule.hint = given->may_skip ? "To leave such cells out, use --missing skip. To give them a "
                                  "value, use --missing nan or --missing 0."
                                : "To give such cells a value, use --missing nan or --missing 0.";
    return rule;
}

gr_missing gr_missing_index(uint32_t job_flags)
{
    return (gr_missing){.allowed = (job_flags & GPUREDUCE_SKIP_INVALID) != 0,
                        .value = gr_integer_value(-1),
                        .hint =
                            "An index counts from 0. To drop other entries, use --skip-invalid.",
                        .in_index = true};
}

gr_missing gr_missing_key(void)
{
    return (gr_missing){.among_keys = true};
}

bool gr_input_is_bytes(const gr_input *input)
{
    return input->kind == GR_TENSOR && input->tensor.kind == 'u' && input->tensor.item_size == 1;
}

bool gr_input_take_as_packed(gr_input *input, gpureduce_dtype dtype)
{
    uint64_t row_bytes = gr_nd_shape_cols(&input->shape);
    uint64_t trailer = gr_row_bytes(dtype, 0);
    if (!gr_input_is_bytes(input) || !gr_tensor_is_in_order(&input->tensor))
        return gr_refuse("%s is not packed: that takes whole rows of uint8, in C order",
                         input->spec);
    if (row_bytes <= trailer)
        return gr_refuse("%s has rows of %" PRIu64
                         " bytes, but the scale and bias of %s take %" PRIu64,
                         input->spec, row_bytes, gr_dtype_word(dtype), trailer);
    uint64_t codes_per_byte = dtype == GPUREDUCE_INT4 ? 2 : 1;
    input->shape =
        gr_nd_shape_of(gr_nd_shape_rows(&input->shape), (row_bytes - trailer) * codes_per_byte);
    input->dtype = input->tensor.dtype = dtype;
    return true;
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

static bool use_named(const gr_input *input, uint64_t offset, gpureduce_array *array)
{
    if (array->dtype != input->dtype)
        return gr_refuse("%s is %s, but %s is needed, and a named array is not converted",
                         input->spec, gr_dtype_word(input->dtype), gr_dtype_word(array->dtype));
    array->buffer = input->named.buffer;
    array->offset = offset;
    return true;
}

static bool read_file(const gr_input *input, const gpureduce_array *array)
{
    return input->kind == GR_TENSOR ? gr_tensor_read(&input->tensor, array->data, array->dtype)
                                    : gr_text_read(&input->text, array->data, array->dtype);
}

static bool is_usable_in_place(const gr_input *input, gpureduce_dtype dtype)
{
    return input->kind == GR_TENSOR && gr_tensor_is_stored_as(&input->tensor, dtype) &&
           (uintptr_t)input->tensor.data % gr_dtype_size(dtype) == 0;
}

bool gr_input_load(const gr_input *input, const gr_remote *remote, gpureduce_array *array)
{
    if (input->kind == GR_NAMED)
        return use_named(input, 0, array);
    return gr_remote_allocate(remote, GPUREDUCE_HOST, array) && read_file(input, array);
}

/* Converts just the part, into memory that the next part uses again. */
static bool convert_part(gr_input *input, uint64_t offset, gpureduce_array *part)
{
    if (gr_array_bytes(&input->converted) < gr_array_bytes(part))
        gr_local_array_free(&input->converted);
    if (!input->converted.data && !gr_local_array_new(part, &input->converted))
        return false;
    part->data = input->converted.data;
    return gr_tensor_read_part(&input->tensor, offset / gr_dtype_size(part->dtype),
                               gr_array_elements(part), part->data, part->dtype);
}

static bool convert_whole(gr_input *input, gpureduce_dtype dtype)
{
    gpureduce_array whole = gr_input_outline(input, dtype);
    return gr_local_array_new(&whole, &input->converted) && read_file(input, &input->converted);
}

bool gr_input_view(gr_input *input, uint64_t offset, gpureduce_array *part)
{
    if (input->kind == GR_NAMED)
        return use_named(input, offset, part);
    if (is_usable_in_place(input, part->dtype)) {
        part->data = (char *)input->tensor.data + offset;
        gr_file_source_advance(input->tensor.source, "reading", part->data);
        return true;
    }
    if (input->kind == GR_TENSOR && gr_tensor_is_in_order(&input->tensor))
        return convert_part(input, offset, part);
    if (!input->converted.data && !convert_whole(input, part->dtype))
        return false;
    part->data = (char *)input->converted.data + offset;
    return true;
}

static bool load_for_reading(gr_input *input, const gr_remote *remote, gpureduce_array *array)
{
    enum { MAX_PINNED_BYTES = 16 << 20 };
    if (gr_array_bytes(array) <= MAX_PINNED_BYTES || !is_usable_in_place(input, array->dtype))
        return gr_input_load(input, remote, array);
    gpureduce_allow_staging(remote->client);
    return gr_input_view(input, 0, array);
}

bool gr_inputs_load(gr_inputs *inputs, const gr_remote *remote, gpureduce_job *job)
{
    for (gr_role role = 0; role < GR_OUT; role++)
        if (inputs->of[role].kind &&
            !load_for_reading(&inputs->of[role], remote, gr_role_array(job, role, 0)))
            return false;
    return true;
}
