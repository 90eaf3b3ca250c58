#include "server/persist/snapshot.h"

#include "proto/file/safetensors.h"
#include "proto/job/check.h"
#include "server/store/names.h"
#include "server/store/tables.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#define REFUSE(...) gr_fail(error, GPUREDUCE_DAMAGED, __VA_ARGS__)

/* The header is padded to this size, so the data starts on a page, and can be written first.
 * Another program may have written a longer one. */
enum { HEADER_BYTES = 4096, MAX_HEADER_BYTES = 16 << 10 };

/* The metadata, but for the checksum, in the order in which that covers them. */
enum { FORMAT, NAME, OWNER, OTHERS, KIND, DTYPE, ROWS, COLS, MAX_ROWS, CAPACITY, SAVED_AT, FIELDS };
static const char *const field_keys[FIELDS] = {
    "gpureduce_format", "name",     "owner",   "others", "kind", "dtype", "rows", "cols",
    "max_rows",         "capacity", "saved_at"};

typedef struct metadata {
    char values[FIELDS][GR_TEXT_MAX + 1];
} metadata;

typedef struct choice {
    const char *word;
    uint32_t flags;
} choice;

enum { CHOICES = 3 };
static const choice rights[CHOICES] = {{"none", 0},
                                       {"read", GPUREDUCE_OTHERS_READ},
                                       {"write", GPUREDUCE_OTHERS_READ | GPUREDUCE_OTHERS_WRITE}};
static const choice kinds[CHOICES] = {
    {"array", 0}, {"table", GPUREDUCE_TABLE}, {"keyed", GPUREDUCE_TABLE | GPUREDUCE_KEYED}};

/* ---- What both directions share ---- */

static void add_tensor(gr_snapshot *snapshot, const char *name, gpureduce_dtype dtype,
                       uint64_t rows, uint64_t cols)
{
    gpureduce_array array = gpureduce_array_at(NULL, dtype, rows, cols);
    snapshot->tensors[snapshot->tensor_count++] =
        (gr_tensor){name, array, snapshot->file_bytes, gr_array_bytes(&array), 0};
    snapshot->file_bytes += gr_array_bytes(&array);
}

static uint64_t row_count(const gr_snapshot *snapshot)
{
    return snapshot->shape.flags & GPUREDUCE_KEYED ? snapshot->keys : snapshot->shape.rows;
}

void gr_snapshot_lay_out(gr_snapshot *snapshot)
{
    const gr_name_shape *shape = &snapshot->shape;
    snapshot->tensor_count = 0;
    snapshot->file_bytes = HEADER_BYTES;
    if (shape->flags & GPUREDUCE_KEYED)
        add_tensor(snapshot, "keys", GPUREDUCE_I64, snapshot->keys, 1);
    if (shape->dtype == GPUREDUCE_PLAN)
        add_tensor(snapshot, "index", GPUREDUCE_I64, shape->rows, 1);
    else
        add_tensor(snapshot, "rows", shape->dtype, row_count(snapshot), shape->cols);
}

/* A tensor as safetensors describes it. Only rows have a second axis, and packed ones are bytes. */
typedef struct stored_form {
    char type[8];
    int axes;
    uint64_t shape[2];
} stored_form;

static stored_form stored_form_of(const gr_tensor *tensor)
{
    const gpureduce_array *array = &tensor->array;
    if (gr_dtype_is_quantised(array->dtype))
        return (stored_form){"U8", 2, {array->rows, gr_row_bytes(array->dtype, array->cols)}};
    stored_form form = {"", strcmp(tensor->name, "rows") == 0 ? 2 : 1, {array->rows, array->cols}};
    const char *word = gr_dtype_word(array->dtype);
    for (size_t at = 0; word[at]; at++)
        form.type[at] = (char)toupper((unsigned char)word[at]);
    return form;
}

static const char *word_of(const choice choices[CHOICES], uint32_t flags)
{
    size_t at = 0;
    while (at + 1 < CHOICES && choices[at].flags != flags)
        at++;
    return choices[at].word;
}

static void describe(const gr_snapshot *snapshot, metadata *fields)
{
    const gr_name_shape *shape = &snapshot->shape;
    const char *words[FIELDS] = {[NAME] = snapshot->name,
                                 [OTHERS] = word_of(rights, snapshot->access),
                                 [KIND] = word_of(kinds, shape->flags),
                                 [DTYPE] = gr_dtype_word(shape->dtype)};
    const uint64_t numbers[FIELDS] = {
        [FORMAT] = GR_SNAPSHOT_VERSION, [OWNER] = snapshot->uid,
        [ROWS] = row_count(snapshot),   [COLS] = shape->cols,
        [MAX_ROWS] = shape->max_rows,   [CAPACITY] = snapshot->capacity,
        [SAVED_AT] = snapshot->saved_at};
    for (int field = 0; field < FIELDS; field++)
        if (words[field])
            snprintf(fields->values[field], sizeof fields->values[field], "%s", words[field]);
        else
            snprintf(fields->values[field], sizeof fields->values[field], "%" PRIu64,
                     numbers[field]);
}

static uint64_t checksum_of(const gr_snapshot *snapshot)
{
    metadata fields;
    describe(snapshot, &fields);
    char lines[sizeof fields];
    size_t length = 0;
    for (int field = 0; field < FIELDS; field++)
        length += (size_t)snprintf(lines + length, sizeof lines - length, "%s=%s\n",
                                   field_keys[field], fields.values[field]);
    for (size_t i = 0; i < snapshot->tensor_count; i++)
        length += (size_t)snprintf(lines + length, sizeof lines - length, "%s=%016" PRIx64 "\n",
                                   snapshot->tensors[i].name, snapshot->tensors[i].hash);
    return XXH3_64bits(lines, length);
}

gpureduce_status gr_snapshot_verify(const gr_snapshot *snapshot, gr_error *error)
{
    return checksum_of(snapshot) == snapshot->checksum
               ? GPUREDUCE_OK
               : REFUSE("it has been altered: its checksum does not match");
}

/* ---- Writing ---- */

static json_t *tensor_json(const gr_tensor *tensor)
{
    stored_form form = stored_form_of(tensor);
    uint64_t begin = tensor->offset - HEADER_BYTES;
    uint64_t end = begin + tensor->bytes;
    return json_pack("{s:s, s:o, s:[II]}", "dtype", form.type, "shape",
                     json_pack(form.axes == 2 ? "[II]" : "[I]", (json_int_t)form.shape[0],
                               (json_int_t)form.shape[1]),
                     "data_offsets", (json_int_t)begin, (json_int_t)end);
}

/* Returns false if memory ran out. */
static bool fill_header(json_t *header, const gr_snapshot *snapshot)
{
    metadata fields;
    describe(snapshot, &fields);
    json_t *texts = json_object();
    int failed = json_object_set(header, GR_SAFETENSORS_METADATA, texts);
    for (int field = 0; field < FIELDS; field++)
        failed |= json_object_set_new(texts, field_keys[field], json_string(fields.values[field]));
    failed |=
        json_object_set_new(texts, "checksum", json_sprintf("%016" PRIx64, checksum_of(snapshot)));
    json_decref(texts);
    for (size_t i = 0; i < snapshot->tensor_count; i++)
        failed |= json_object_set_new(header, snapshot->tensors[i].name,
                                      tensor_json(&snapshot->tensors[i]));
    return !failed;
}

gpureduce_status gr_snapshot_write_header(const gr_snapshot *snapshot, const gr_file *file,
                                          gr_error *error)
{
    char bytes[HEADER_BYTES];
    uint64_t length = HEADER_BYTES - GR_SAFETENSORS_LENGTH_BYTES;
    memset(bytes, ' ', sizeof bytes);
    memcpy(bytes, &length, sizeof length);
    json_t *header = json_object();
    bool made = fill_header(header, snapshot) &&
                json_dumpb(header, bytes + sizeof length, length, JSON_COMPACT) > 0;
    json_decref(header);
    return made ? gr_file_write(file, bytes, sizeof bytes, 0, error)
                : gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for its header");
}

/* ---- Reading ---- */

static const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static uint64_t number_in(const json_t *object, int field)
{
    return strtoull(text_in(object, field_keys[field]), NULL, 10) & INT64_MAX;
}

static uint32_t flags_in(const json_t *object, int field, const choice choices[CHOICES])
{
    for (size_t at = 0; at < CHOICES; at++)
        if (strcmp(text_in(object, field_keys[field]), choices[at].word) == 0)
            return choices[at].flags;
    return 0;
}

static gpureduce_dtype dtype_in(const json_t *object)
{
    const char *word = text_in(object, field_keys[DTYPE]);
    int number = gr_word_find(&gr_dtype_words, word, strlen(word));
    return number > 0 ? (gpureduce_dtype)number : GPUREDUCE_F32;
}

/* Any text gives some value. It was a valid one if describing the result gives the same text. */
static gpureduce_status read_metadata(gr_snapshot *snapshot, const json_t *object, gr_error *error)
{
    if (number_in(object, FORMAT) > GR_SNAPSHOT_VERSION)
        return REFUSE("it has format %" PRIu64
                      " of a newer gpureduce, and this one reads format %d",
                      number_in(object, FORMAT), GR_SNAPSHOT_VERSION);
    *snapshot = (gr_snapshot){.uid = (uid_t)number_in(object, OWNER),
                              .access = flags_in(object, OTHERS, rights),
                              .shape = {.dtype = dtype_in(object),
                                        .flags = flags_in(object, KIND, kinds),
                                        .cols = number_in(object, COLS),
                                        .max_rows = number_in(object, MAX_ROWS)},
                              .capacity = number_in(object, CAPACITY),
                              .saved_at = number_in(object, SAVED_AT),
                              .checksum = strtoull(text_in(object, "checksum"), NULL, 16)};
    *(snapshot->shape.flags & GPUREDUCE_KEYED ? &snapshot->keys : &snapshot->shape.rows) =
        number_in(object, ROWS);
    snprintf(snapshot->name, sizeof snapshot->name, "%s", text_in(object, field_keys[NAME]));

    metadata fields;
    describe(snapshot, &fields);
    for (int field = 0; field < FIELDS; field++)
        if (strcmp(fields.values[field], text_in(object, field_keys[field])) != 0)
            return REFUSE("its metadata has no valid %s", field_keys[field]);
    return GPUREDUCE_OK;
}

/* A snapshot must describe what a client could have made. */
static gpureduce_status check_shape(const gr_snapshot *snapshot, gr_error *error)
{
    const gr_name_shape *shape = &snapshot->shape;
    gpureduce_array rows = gpureduce_array_at(NULL, shape->dtype, row_count(snapshot), shape->cols);
    TRY(gr_array_check(&rows, "its array", error));
    if (shape->flags & GPUREDUCE_KEYED)
        return gr_table_check(&(gr_request){.dtype = shape->dtype,
                                            .rows = snapshot->keys,
                                            .cols = shape->cols,
                                            .max_rows = shape->max_rows,
                                            .flags = shape->flags | snapshot->access},
                              error);
    if (shape->dtype == GPUREDUCE_PLAN &&
        (shape->flags || (snapshot->access & GPUREDUCE_OTHERS_WRITE)))
        return REFUSE("it is a plan, which is no table, and which nobody writes");
    if (gr_dtype_is_quantised(shape->dtype) && !shape->flags)
        return REFUSE("it has quantised rows, but is no table");
    return GPUREDUCE_OK;
}

static gpureduce_status check_name(const gr_snapshot *snapshot, const char *stem, gr_error *error)
{
    char proper[GR_STEM_SIZE];
    gr_stem_of(snapshot->uid, snapshot->name, proper);
    if (strcmp(proper, stem) != 0 ||
        gr_names_own_part(snapshot->uid, snapshot->name, error) != snapshot->name)
        return REFUSE("the name or the owner in it is not the one that the file is named for");
    return GPUREDUCE_OK;
}

/* Gives one of the parser's errors its subject. */
static gpureduce_status refuse_file(gr_error *error)
{
    gr_error cause = *error;
    return REFUSE("it %s", cause.message);
}

static gpureduce_status locate_tensor(gr_tensor *tensor, const gr_safetensors_header *header,
                                      gr_error *error)
{
    gr_safetensors_entry entry;
    if (gr_safetensors_find(header, tensor->name, &entry, error) ||
        gr_safetensors_locate(header, &entry, tensor->bytes, &tensor->offset, error))
        return refuse_file(error);
    stored_form form = stored_form_of(tensor);
    if (strcmp(entry.type, form.type) != 0 || entry.axes != form.axes ||
        memcmp(entry.shape, form.shape, (size_t)form.axes * sizeof *form.shape) != 0)
        return REFUSE("the type or shape of \"%s\" does not match its metadata", tensor->name);
    return GPUREDUCE_OK;
}

static gpureduce_status interpret(gr_snapshot *snapshot, const gr_safetensors_header *header,
                                  const char *stem, gr_error *error)
{
    TRY(read_metadata(snapshot, json_object_get(header->json, GR_SAFETENSORS_METADATA), error));
    TRY(check_name(snapshot, stem, error));
    if (check_shape(snapshot, error) != GPUREDUCE_OK)
        return error->status = GPUREDUCE_DAMAGED;
    gr_snapshot_lay_out(snapshot);
    for (size_t i = 0; i < snapshot->tensor_count; i++)
        TRY(locate_tensor(&snapshot->tensors[i], header, error));
    if (header->file_bytes - header->data_offset != snapshot->file_bytes - HEADER_BYTES)
        return REFUSE("it has been altered: its size is not that of its tensors");
    return GPUREDUCE_OK;
}

gpureduce_status gr_snapshot_read_header(gr_snapshot *snapshot, const gr_file *file,
                                         const char *stem, gr_error *error)
{
    char start[MAX_HEADER_BYTES];
    uint64_t file_bytes = 0;
    TRY(gr_file_size(file, &file_bytes, error));
    size_t size = MIN(file_bytes, sizeof start);
    TRY(gr_file_read(file, start, size, 0, error));
    gr_safetensors_header header;
    if (gr_safetensors_parse(&header, start, size, file_bytes, error) != GPUREDUCE_OK)
        return refuse_file(error);
    gpureduce_status status = interpret(snapshot, &header, stem, error);
    json_decref(header.json);
    return status;
}
