/* Turns structs into frames, by the tables of schema.c. A field at its default is left out. */
#include "proto/base/utf8.h"
#include "proto/wire/schema.h"
#include "proto/wire/tokens.h"

#include <msgpack.h>
#include <string.h>

typedef struct writer {
    char *next;
    size_t room;
    size_t inner_values; /* all but the outermost one */
    bool overflowed;
    bool mend_text;
} writer;

static inline int append(writer *to, const void *bytes, size_t size)
{
    if (size > to->room) {
        to->overflowed = true;
    } else {
        memcpy(to->next, bytes, size);
        to->next += size;
        to->room -= size;
    }
    return 0;
}

/* msgpack-c's packer, instantiated on a writer so that it makes no indirect call for each byte. */
#define msgpack_pack_inline_func(name) static inline int pack##name
#define msgpack_pack_user writer *
#define msgpack_pack_append_buffer(to, bytes, size) return append(to, bytes, size)
#define msgpack_pack_ext pack_ext
#include <msgpack/pack_template.h>

static void begin_list(writer *to, size_t count)
{
    to->inner_values += count;
    pack_array(to, count);
}

static void begin_map(writer *to, size_t count)
{
    to->inner_values += 2 * count;
    pack_map(to, count);
}

static void put_name(writer *to, const char *name, size_t length)
{
    pack_str(to, length);
    append(to, name, length);
}

/* A reply may quote a client's bytes, or be cut inside a character. Most msgpack libraries refuse a
 * whole frame for one str that is not UTF-8, so such bytes go as '?'. */
static void put_text(writer *to, const char *text)
{
    text = text ? text : "";
    size_t size = strlen(text);
    put_name(to, text, size);
    if (to->mend_text && !to->overflowed)
        gr_make_utf8(to->next - size, size);
}

/* A number that has no word is sent as a number, which the other side will refuse. */
static void put_word(writer *to, const char *word, uint32_t number)
{
    if (word)
        put_name(to, word, strlen(word));
    else
        pack_uint32(to, number);
}

static void put_word_set(writer *to, const gr_words *words, uint32_t bits)
{
    bits &= GR_BIT(words->count) - 1;
    begin_list(to, (size_t)__builtin_popcount(bits));
    for (; bits; bits &= bits - 1)
        put_text(to, gr_word(words, __builtin_ctzll(bits)));
}

static void put_array(writer *to, const gpureduce_array *array)
{
    begin_list(to, 5);
    if (gr_array_handle(array))
        pack_uint64(to, gr_array_handle(array));
    else
        pack_nil(to);
    pack_uint64(to, array->offset);
    put_word(to, gr_word(&gr_dtype_words, (int)array->dtype), array->dtype);
    pack_uint64(to, array->rows);
    pack_uint64(to, array->cols);
}

static void put_labels(writer *to, const char *const *labels)
{
    size_t count = 0;
    while (count < GR_LABELS_MAX && labels[2 * count])
        count++;
    begin_map(to, count);
    for (size_t i = 0; i < 2 * count; i++)
        put_text(to, labels[i]);
}

static void put_limits(writer *to, gr_item_list list)
{
    const gr_limit *limits = list.items;
    begin_map(to, list.count);
    for (size_t i = 0; i < list.count; i++) {
        put_text(to, limits[i].name);
        pack_uint64(to, limits[i].value);
    }
}

static void put_bytes(writer *to, const gr_bytes *bytes)
{
    pack_bin(to, bytes->size);
    if (bytes->size)
        append(to, bytes->data, bytes->size);
}

static uint32_t u32_at(const void *member)
{
    uint32_t value = 0;
    memcpy(&value, member, sizeof value);
    return value;
}

static uint64_t u64_at(const void *member)
{
    uint64_t value = 0;
    memcpy(&value, member, sizeof value);
    return value;
}

static gr_item_list list_at(const void *member)
{
    gr_item_list list;
    memcpy(&list, member, sizeof list);
    return list;
}

static void put_arrays(writer *to, gr_item_list list)
{
    begin_list(to, list.count);
    for (size_t i = 0; i < list.count; i++)
        put_array(to, (const gpureduce_array *)list.items + i);
}

static bool opens_with_array(const char *item)
{
    return u32_at(item + offsetof(gpureduce_array, dtype)) != GPUREDUCE_NONE;
}

static gr_item_list operands_at(const gr_field *field, const char *items)
{
    gr_item_list list = {items, 0};
    while (list.count < field->max_items &&
           opens_with_array(items + list.count * field->schema->size))
        list.count++;
    return list;
}

/* Whether a field differs from its default. Floats are compared by their bits, so that a fill of
 * -0 is sent. */
static bool is_set(const gr_field *field, const char *member)
{
    switch (field->kind) {
    case GR_KIND_ARRAY:
    case GR_KIND_OPERANDS:
        return opens_with_array(member);
    case GR_KIND_FLAG:
        return u32_at(member) & field->bit;
    case GR_KIND_U32:
    case GR_KIND_WORD:
    case GR_KIND_WORD_SET:
    case GR_KIND_STRUCT: /* which opens with its code */
        return u32_at(member);
    case GR_KIND_RANGE:
        return u64_at(member) | u64_at(member + sizeof(double));
    case GR_KIND_BYTES:
    case GR_KIND_ARRAYS:
    case GR_KIND_LIST:
    case GR_KIND_LIMITS:
        return list_at(member).count;
    default:
        return u64_at(member);
    }
}

/* NOLINTBEGIN(misc-no-recursion): the tables bound the depth */

static void put_map(writer *to, const gr_schema *schema, const void *object);

static void put_list(writer *to, const gr_schema *schema, gr_item_list list)
{
    begin_list(to, list.count);
    for (size_t i = 0; i < list.count; i++)
        put_map(to, schema, (const char *)list.items + i * schema->size);
}

static void put_value(writer *to, const gr_field *field, const void *member)
{
    switch (field->kind) {
    case GR_KIND_U32:
        pack_uint32(to, u32_at(member));
        break;
    case GR_KIND_U64:
        pack_uint64(to, u64_at(member));
        break;
    case GR_KIND_I64:
        pack_int64(to, (int64_t)u64_at(member));
        break;
    case GR_KIND_REAL:
        pack_double(to, *(const double *)member);
        break;
    case GR_KIND_RANGE:
        begin_list(to, 2);
        pack_double(to, ((const double *)member)[0]);
        pack_double(to, ((const double *)member)[1]);
        break;
    case GR_KIND_FLAG:
        (is_set(field, member) ? pack_true : pack_false)(to);
        break;
    case GR_KIND_WORD:
        put_word(to, gr_word(field->words, (int)u32_at(member)), u32_at(member));
        break;
    case GR_KIND_WORD_SET:
        put_word_set(to, field->words, u32_at(member));
        break;
    case GR_KIND_TEXT:
        put_text(to, *(const char *const *)member);
        break;
    case GR_KIND_BYTES:
        put_bytes(to, member);
        break;
    case GR_KIND_ARRAY:
        put_array(to, member);
        break;
    case GR_KIND_ARRAYS:
        put_arrays(to, list_at(member));
        break;
    case GR_KIND_STRUCT:
        put_map(to, field->schema, member);
        break;
    case GR_KIND_LIST:
        put_list(to, field->schema, list_at(member));
        break;
    case GR_KIND_OPERANDS:
        put_list(to, field->schema, operands_at(field, member));
        break;
    case GR_KIND_LABELS:
        put_labels(to, (const char *const *)member);
        break;
    case GR_KIND_LIMITS:
        put_limits(to, list_at(member));
        break;
    }
}

static void put_map(writer *to, const gr_schema *schema, const void *object)
{
    uint64_t present = 0;
    size_t count = 0;
    for (uint64_t left = schema->allowed; left; left &= left - 1) {
        uint64_t bit = left & -left;
        const gr_field *field = &schema->fields[__builtin_ctzll(left)];
        if ((schema->always & bit) || is_set(field, (const char *)object + field->offset)) {
            present |= bit;
            count++;
        }
    }
    begin_map(to, count);
    for (; present; present &= present - 1) {
        const gr_field *field = &schema->fields[__builtin_ctzll(present)];
        put_name(to, field->name, field->length);
        put_value(to, field, (const char *)object + field->offset);
    }
}

/* NOLINTEND(misc-no-recursion) */

static void put_head(writer *to, uint8_t type, uint32_t id)
{
    begin_list(to, 4);
    pack_uint8(to, type);
    pack_uint32(to, id);
}

size_t gr_request_encode(const gr_request *request, void *frame, size_t capacity)
{
    writer to = {.next = frame, .room = capacity};
    put_head(&to, GR_FRAME_REQUEST, request->id);
    put_text(&to, gr_word(&gr_method_words, (int)request->method));
    begin_list(&to, 1);
    put_map(&to, &gr_argument_schemas[request->method],
            request->method == GR_METHOD_JOB ? (const void *)request->jobs : request);
    /* The daemon drops a connection whose frame has too many values. */
    return to.overflowed || to.inner_values >= GR_TOKENS_MAX ? 0 : capacity - to.room;
}

size_t gr_reply_encode(gr_method method, const gr_reply *reply, void *frame, size_t capacity)
{
    writer to = {.next = frame, .room = capacity, .mend_text = true};
    put_head(&to, GR_FRAME_REPLY, reply->id);
    if (reply->status == GPUREDUCE_OK) {
        pack_nil(&to);
        put_map(&to, &gr_result_schemas[method],
                method == GR_METHOD_HELLO ? (const void *)reply->hello : reply);
    } else {
        put_map(&to, &gr_error_schema, reply);
        pack_nil(&to);
    }
    return to.overflowed ? 0 : capacity - to.room;
}
