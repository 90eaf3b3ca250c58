/* Turns frames into structs: it splits a frame into tokens, and reads those by the tables of
 * schema.c.
 *
 * Requests are read strictly, since a field that the daemon ignored would change a result silently.
 * Replies are read leniently, so that an old library works with a new daemon.
 */
#include "proto/wire/schema.h"
#include "proto/wire/tokens.h"

#include <stdlib.h>
#include <string.h>

#define REFUSE(...) (gr_error_set(from->error, GPUREDUCE_INVALID, __VA_ARGS__), false)

enum { ARENA_BYTES = 2 * GR_FRAME_MAX + 8192, QUOTED_MAX = 48 };

struct gr_decoder {
    gr_token tokens[GR_TOKENS_MAX];
    _Alignas(8) char arena[ARENA_BYTES]; /* lists, and text with a NUL after it */
};

typedef struct reader {
    const gr_token *next;
    char *arena;
    size_t room;
    bool strict;
    gr_error *error;
} reader;

gr_decoder *gr_decoder_new(void)
{
    return malloc(sizeof(gr_decoder));
}

void gr_decoder_free(gr_decoder *decoder)
{
    free(decoder);
}

/* Fails with a message that quotes the peer's text, cut short and made printable. */
__attribute__((cold)) static bool refuse_quoting(reader *from, gpureduce_status status,
                                                 const char *name, const char *verb,
                                                 const gr_token *text, const char *rest)
{
    char quoted[QUOTED_MAX + 1] = "";
    for (size_t i = 0; i < text->count && i < QUOTED_MAX; i++)
        quoted[i] = (char)(text->bytes[i] >= ' ' && text->bytes[i] <= '~' ? text->bytes[i] : '?');
    gr_error_set(from->error, status, "%s %s \"%s%s\"%s", name, verb, quoted,
                 text->count > QUOTED_MAX ? "..." : "", rest);
    return false;
}

__attribute__((cold)) static bool mistyped(reader *from, const char *name, const gr_token *token,
                                           const char *wanted)
{
    static const char *const types[] = {
        "nil",     "a boolean", "a whole number", "a negative number",
        "a float", "text",      "bytes",          "an extension",
        "a list",  "a map"};
    return REFUSE("%s has %s where it needs %s", name, types[token->type], wanted);
}

/* Takes the next token if it has this type. */
static const gr_token *take(reader *from, const char *name, gr_token_type type, const char *wanted)
{
    if (from->next->type == type)
        return from->next++;
    mistyped(from, name, from->next, wanted);
    return NULL;
}

static bool take_nil(reader *from)
{
    bool nil = from->next->type == GR_TOKEN_NIL;
    from->next += nil;
    return nil;
}

static bool take_tuple(reader *from, const char *name, uint32_t count, const char *wanted)
{
    const gr_token *list = take(from, name, GR_TOKEN_LIST, wanted);
    return list && (list->count == count ||
                    REFUSE("%s has %u items, but it must be %s", name, list->count, wanted));
}

/* Zeroed memory that lasts until the next frame. */
static void *reserve(reader *from, size_t bytes)
{
    bytes = (bytes + 7) & ~(size_t)7;
    if (bytes > from->room) {
        gr_error_set(from->error, GPUREDUCE_INVALID, "the frame holds too much");
        return NULL;
    }
    void *memory = memset(from->arena, 0, bytes);
    from->arena += bytes;
    from->room -= bytes;
    return memory;
}

static bool get_u64(reader *from, const char *name, uint64_t *value)
{
    const gr_token *token = take(from, name, GR_TOKEN_NATURAL, "a whole number from 0 up");
    if (token)
        *value = token->natural;
    return token;
}

static bool get_u32(reader *from, const char *name, uint32_t *value)
{
    uint64_t wide = 0;
    if (!get_u64(from, name, &wide))
        return false;
    *value = (uint32_t)wide;
    return wide <= UINT32_MAX ||
           REFUSE("%s is %llu, but it must be below 2^32", name, (unsigned long long)wide);
}

static bool get_i64(reader *from, const char *name, int64_t *value)
{
    const gr_token *token = from->next++;
    *value = token->integer;
    return token->type == GR_TOKEN_NEGATIVE || (token->type == GR_TOKEN_NATURAL && *value >= 0) ||
           mistyped(from, name, token, "an i64");
}

/* A whole number is accepted only if a double holds it exactly. */
static bool get_real(reader *from, const char *name, double *value)
{
    const gr_token *token = from->next++;
    if (token->type == GR_TOKEN_REAL) {
        *value = token->real;
        return true;
    }
    bool negative = token->type == GR_TOKEN_NEGATIVE;
    if (!negative && token->type != GR_TOKEN_NATURAL)
        return mistyped(from, name, token, "a number");
    uint64_t magnitude = negative ? -(uint64_t)token->integer : token->natural;
    double rounded = (double)magnitude;
    *value = negative ? -rounded : rounded;
    return (rounded < 0x1p64 && (uint64_t)rounded == magnitude) ||
           REFUSE("%s has %s%llu, which an f64 cannot hold exactly", name, negative ? "-" : "",
                  (unsigned long long)magnitude);
}

static bool get_flag(reader *from, const gr_field *field, uint32_t *flags)
{
    const gr_token *token = take(from, field->name, GR_TOKEN_BOOLEAN, "true or false");
    if (token && token->natural)
        *flags |= field->bit;
    return token;
}

/* A word that we do not know may be that of a newer version. In a reply it reads as 0. */
static bool get_word(reader *from, const char *name, const gr_words *words, void *member)
{
    const gr_token *text = take(from, name, GR_TOKEN_TEXT, "a word");
    if (!text)
        return false;
    int number = gr_word_find(words, text->bytes, text->count);
    if (number >= 0)
        memcpy(member, &number, sizeof number);
    return number >= 0 || !from->strict ||
           refuse_quoting(from, GPUREDUCE_UNSUPPORTED, name, "names", text,
                          ", which this daemon does not know");
}

static bool get_word_set(reader *from, const gr_field *field, uint32_t *bits)
{
    const gr_token *list = take(from, field->name, GR_TOKEN_LIST, "a list of words");
    for (uint32_t i = 0; list && i < list->count; i++) {
        const gr_token *text = take(from, field->name, GR_TOKEN_TEXT, "a word");
        if (!text)
            return false;
        int number = gr_word_find(field->words, text->bytes, text->count);
        *bits |= number < 0 ? 0 : GR_BIT(number);
    }
    return list;
}

static bool get_text(reader *from, const char *name, const char **value)
{
    const gr_token *text = take(from, name, GR_TOKEN_TEXT, "text");
    if (!text)
        return false;
    if (from->strict && text->count > GR_TEXT_MAX)
        return REFUSE("%s has %u bytes, but the most is %d", name, text->count, GR_TEXT_MAX);
    char *copy = reserve(from, (size_t)text->count + 1);
    if (!copy)
        return false;
    if (text->count)
        memcpy(copy, text->bytes, text->count);
    *value = copy;
    return strlen(copy) == text->count || REFUSE("%s holds a NUL byte", name);
}

static bool get_bytes(reader *from, const char *name, gr_bytes *bytes)
{
    const gr_token *token = take(from, name, GR_TOKEN_BYTES, "bytes");
    if (token)
        *bytes = (gr_bytes){token->bytes, token->count};
    return token;
}

static bool get_array(reader *from, const char *name, gpureduce_array *array)
{
    uint64_t handle = 0;
    bool sound = take_tuple(from, name, 5, "[buffer, offset, dtype, rows, cols]") &&
                 (take_nil(from) || get_u64(from, name, &handle)) &&
                 get_u64(from, name, &array->offset) &&
                 get_word(from, name, &gr_dtype_words, &array->dtype) &&
                 get_u64(from, name, &array->rows) && get_u64(from, name, &array->cols);
    gr_array_set_handle(array, handle);
    return sound;
}

/* Takes the head of a list or map of at most `max_items` items. */
static const gr_token *take_bounded(reader *from, const char *name, gr_token_type type,
                                    uint32_t max_items)
{
    const gr_token *head = take(from, name, type, type == GR_TOKEN_MAP ? "a map" : "a list");
    if (!head || head->count <= max_items)
        return head;
    gr_error_set(from->error, GPUREDUCE_INVALID, "%s has %u items, but the most is %u", name,
                 head->count, max_items);
    return NULL;
}

static bool get_arrays(reader *from, const gr_field *field, void *member)
{
    const gr_token *list = take_bounded(from, field->name, GR_TOKEN_LIST, field->max_items);
    gpureduce_array *arrays = list ? reserve(from, list->count * sizeof *arrays) : NULL;
    if (!arrays)
        return false;
    memcpy(member, &(gr_item_list){arrays, list->count}, sizeof(gr_item_list));
    for (uint32_t i = 0; i < list->count; i++)
        if (!get_array(from, field->name, &arrays[i]))
            return false;
    return true;
}

static bool get_labels(reader *from, const char *name, const char **labels)
{
    const gr_token *map = take_bounded(from, name, GR_TOKEN_MAP, GR_LABELS_MAX);
    for (uint32_t i = 0; map && i < 2 * map->count; i++)
        if (!get_text(from, name, &labels[i]))
            return false;
    return map;
}

static bool get_limits(reader *from, const char *name, void *member)
{
    const gr_token *map = take(from, name, GR_TOKEN_MAP, "a map");
    gr_limit *limits = map ? reserve(from, map->count * sizeof *limits) : NULL;
    if (!limits)
        return false;
    memcpy(member, &(gr_item_list){limits, map->count}, sizeof(gr_item_list));
    for (uint32_t i = 0; i < map->count; i++)
        if (!get_text(from, name, &limits[i].name) || !get_u64(from, name, &limits[i].value))
            return false;
    return true;
}

/* The position of the field with this name, or -1. */
static int find_field(const gr_schema *schema, const gr_token *key)
{
    for (uint64_t left = schema->allowed; left; left &= left - 1) {
        const gr_field *field = &schema->fields[__builtin_ctzll(left)];
        if (field->length == key->count && memcmp(field->name, key->bytes, key->count) == 0)
            return __builtin_ctzll(left);
    }
    return -1;
}

static bool check_required(reader *from, const char *name, const gr_schema *schema, uint64_t given)
{
    uint64_t missing = from->strict ? schema->always & ~given : 0;
    return !missing || REFUSE("%s needs %s", name, schema->fields[__builtin_ctzll(missing)].name);
}

/* A reply may leave out any field, but a text that is always sent never reads as NULL. */
static void supply_texts(const gr_schema *schema, uint64_t given, void *object)
{
    for (uint64_t left = schema->always & ~given; left; left &= left - 1) {
        const gr_field *field = &schema->fields[__builtin_ctzll(left)];
        void *member = (char *)object + field->offset;
        if (field->kind == GR_KIND_TEXT && !*(const char **)member)
            *(const char **)member = "";
    }
}

/* NOLINTBEGIN(misc-no-recursion): the tables bound the depth, whatever the frame holds */

static bool get_map(reader *from, const char *name, const gr_schema *schema, void *object);

static bool get_list(reader *from, const gr_field *field, void *member)
{
    const gr_token *list = take_bounded(from, field->name, GR_TOKEN_LIST, field->max_items);
    if (!list)
        return false;
    char *items = member;
    if (field->kind == GR_KIND_LIST) {
        items = reserve(from, (size_t)list->count * field->schema->size);
        memcpy(member, &(gr_item_list){items, list->count}, sizeof(gr_item_list));
    }
    for (size_t i = 0; items && i < list->count; i++)
        if (!get_map(from, field->name, field->schema, items + i * field->schema->size))
            return false;
    return items;
}

static bool get_value(reader *from, const gr_field *field, void *member)
{
    const char *name = field->name;
    switch (field->kind) {
    case GR_KIND_U32:
        return get_u32(from, name, member);
    case GR_KIND_U64:
        return get_u64(from, name, member);
    case GR_KIND_I64:
        return get_i64(from, name, member);
    case GR_KIND_REAL:
        return get_real(from, name, member);
    case GR_KIND_RANGE:
        return take_tuple(from, name, 2, "[lo, hi]") && get_real(from, name, member) &&
               get_real(from, name, (double *)member + 1);
    case GR_KIND_FLAG:
        return get_flag(from, field, member);
    case GR_KIND_WORD:
        return get_word(from, name, field->words, member);
    case GR_KIND_WORD_SET:
        return get_word_set(from, field, member);
    case GR_KIND_TEXT:
        return get_text(from, name, (const char **)member);
    case GR_KIND_BYTES:
        return get_bytes(from, name, member);
    case GR_KIND_ARRAY:
        return get_array(from, name, member);
    case GR_KIND_ARRAYS:
        return get_arrays(from, field, member);
    case GR_KIND_STRUCT:
        return get_map(from, name, field->schema, member);
    case GR_KIND_LIST:
    case GR_KIND_OPERANDS:
        return get_list(from, field, member);
    case GR_KIND_LABELS:
        return get_labels(from, name, (const char **)member);
    case GR_KIND_LIMITS:
        return get_limits(from, name, member);
    }
    return false;
}

/* `object` starts as zeros. */
static bool get_map(reader *from, const char *name, const gr_schema *schema, void *object)
{
    const gr_token *map = take(from, name, GR_TOKEN_MAP, "a map");
    if (!map)
        return false;
    if (schema->sized)
        memcpy(object, &schema->size, sizeof schema->size);
    uint64_t given = 0;
    for (uint32_t i = 0; i < map->count; i++) {
        const gr_token *key = take(from, name, GR_TOKEN_TEXT, "a field's name");
        if (!key)
            return false;
        int position = find_field(schema, key);
        if (position < 0 && from->strict)
            return refuse_quoting(from, GPUREDUCE_UNSUPPORTED, name, "takes no field", key, "");
        if (position < 0 || from->next->type == GR_TOKEN_NIL) {
            from->next = gr_token_skip(from->next);
            continue;
        }
        const gr_field *field = &schema->fields[position];
        if (given & (UINT64_C(1) << position))
            return REFUSE("%s has %s twice", name, field->name);
        given |= (UINT64_C(1) << position);
        if (!get_value(from, field, (char *)object + field->offset))
            return false;
    }
    supply_texts(schema, given, object);
    return check_required(from, name, schema, given);
}

/* NOLINTEND(misc-no-recursion) */

/* Reads as far as the id of [type, id, _, _]. */
static bool open_frame(reader *from, gr_decoder *decoder, gr_bytes frame, uint64_t type,
                       uint32_t *id)
{
    const gr_token *head = decoder->tokens;
    from->next = head + 3;
    from->arena = decoder->arena;
    from->room = sizeof decoder->arena;
    if (frame.size > GR_FRAME_MAX || !gr_tokenize(frame.data, frame.size, decoder->tokens))
        return REFUSE("the %zu bytes of a frame are not one msgpack value of at most %d parts",
                      frame.size, GR_TOKENS_MAX);
    if (head[0].type != GR_TOKEN_LIST || head[0].count != 4 || head[1].type != GR_TOKEN_NATURAL ||
        head[1].natural != type || head[2].type != GR_TOKEN_NATURAL || head[2].natural > UINT32_MAX)
        return REFUSE("a frame does not have the shape %s", type == GR_FRAME_REQUEST
                                                                ? "[0, id, method, [arguments]]"
                                                                : "[1, id, error, result]");
    *id = (uint32_t)head[2].natural;
    return true;
}

static bool get_call(reader *from, gr_request *request)
{
    const gr_token *text = take(from, "the request", GR_TOKEN_TEXT, "a method's name");
    if (!text)
        return false;
    int method = gr_word_find(&gr_method_words, text->bytes, text->count);
    if (method < 0)
        return refuse_quoting(from, GPUREDUCE_UNSUPPORTED, "this daemon", "has no method", text,
                              "");
    request->method = (gr_method)method;

    const char *name = gr_method_words.names[method];
    const gr_schema *schema = &gr_argument_schemas[method];
    if (from->next->type == GR_TOKEN_LIST && from->next->count == 0)
        return check_required(from, name, schema, 0);
    if (!take_tuple(from, name, 1, "a list of one map of arguments"))
        return false;
    if (method == GR_METHOD_JOB) {
        request->jobs = reserve(from, sizeof *request->jobs);
        request->job_count = 1;
        return request->jobs && get_map(from, name, schema, request->jobs);
    }
    if (!get_map(from, name, schema, request))
        return false;
    if (method == GR_METHOD_PREPARE && request->job_count == 0)
        return REFUSE("jobs is empty, but a chain needs at least one");
    return !request->ipc.size || request->ipc.size == GR_IPC_HANDLE_BYTES ||
           REFUSE("ipc has %zu bytes, but a handle has %d", request->ipc.size, GR_IPC_HANDLE_BYTES);
}

gpureduce_status gr_request_decode(gr_decoder *decoder, const void *frame, size_t size,
                                   gr_request *request, gr_error *error)
{
    static const gr_request defaults;
    reader from = {.strict = true, .error = error};
    *request = defaults;
    if (!open_frame(&from, decoder, (gr_bytes){frame, size}, GR_FRAME_REQUEST, &request->id))
        return error->status = GPUREDUCE_PROTOCOL;
    return get_call(&from, request) ? GPUREDUCE_OK : error->status;
}

/* A reply does not name its method, but only the result of `hello` has a version. */
static bool is_hello(const gr_token *map)
{
    static const char version[] = "version";
    const gr_token *key = map + 1;
    for (uint32_t i = 0; map->type == GR_TOKEN_MAP && i < map->count; i++) {
        if (key->type == GR_TOKEN_TEXT && key->count == sizeof version - 1 &&
            memcmp(key->bytes, version, key->count) == 0)
            return true;
        key = gr_token_skip(gr_token_skip(key));
    }
    return false;
}

static bool get_outcome(reader *from, gr_reply *reply)
{
    if (!take_nil(from)) {
        reply->message = "the daemon gave no reason";
        if (!get_map(from, "the error", &gr_error_schema, reply))
            return false;
        /* A newer daemon's status, which we have no number for, is still a failure. */
        reply->status = reply->status ? reply->status : GPUREDUCE_SYSTEM;
        return true;
    }
    if (!is_hello(from->next))
        return get_map(from, "the result", &gr_any_result_schema, reply);
    gr_hello *hello = reserve(from, sizeof *hello);
    reply->hello = hello;
    return hello && get_map(from, "the result", &gr_result_schemas[GR_METHOD_HELLO], hello);
}

gpureduce_status gr_reply_decode(gr_decoder *decoder, const void *frame, size_t size,
                                 gr_reply *reply, gr_error *error)
{
    static const gr_reply defaults;
    reader from = {.error = error};
    *reply = defaults;
    if (open_frame(&from, decoder, (gr_bytes){frame, size}, GR_FRAME_REPLY, &reply->id) &&
        get_outcome(&from, reply))
        return GPUREDUCE_OK;
    return error->status = GPUREDUCE_PROTOCOL;
}
