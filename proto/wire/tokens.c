/* msgpack-c's parser, instantiated with callbacks that append to a fixed list.
 *
 * msgpack_unpack() would reserve memory for whatever count a header claims: 128 GiB for five bytes.
 * Here a container costs one token, and a false count merely runs into the end of the frame.
 */
#include "proto/wire/tokens.h"

#include <msgpack.h>
#include <msgpack/unpack_define.h>

typedef struct sink {
    gr_token *next, *end;
} sink;

/* The parser builds a tree of these, which we have no use for. */
typedef char node;

static inline int append(sink *to, gr_token token, node *made)
{
    if (to->next == to->end)
        return MSGPACK_UNPACK_NOMEM_ERROR;
    *to->next++ = token;
    *made = 0;
    return 0;
}

#define ON(name, parameters, ...)                                                                  \
    static inline int name parameters                                                              \
    {                                                                                              \
        return append(to, (gr_token){__VA_ARGS__}, made);                                          \
    }
#define ON_CONSTANT(name, kind, value)                                                             \
    ON(name, (sink * to, node * made), .type = (kind), .natural = (value))
#define ON_INTEGERS(bits)                                                                          \
    ON(on_uint##bits, (sink * to, uint64_t value, node * made), .type = GR_TOKEN_NATURAL,          \
       .natural = value)                                                                           \
    ON(on_int##bits, (sink * to, int64_t value, node * made),                                      \
       .type = value < 0 ? GR_TOKEN_NEGATIVE : GR_TOKEN_NATURAL, .integer = value)
#define ON_REAL(name)                                                                              \
    ON(name, (sink * to, double value, node *made), .type = GR_TOKEN_REAL, .real = value)
#define ON_CONTAINER(name, kind)                                                                   \
    ON(name, (sink * to, unsigned count, node *made), .type = (kind), .count = count)
#define ON_STRING(name, kind)                                                                      \
    ON(name,                                                                                       \
       (sink * to, const char *frame __attribute__((unused)), const char *bytes, unsigned count,   \
        node *made),                                                                               \
       .type = (kind), .count = count, .bytes = bytes)

ON_CONSTANT(on_nil, GR_TOKEN_NIL, 0)
ON_CONSTANT(on_false, GR_TOKEN_BOOLEAN, 0)
ON_CONSTANT(on_true, GR_TOKEN_BOOLEAN, 1)
ON_INTEGERS(8)
ON_INTEGERS(16)
ON_INTEGERS(32)
ON_INTEGERS(64)
ON_REAL(on_float)
ON_REAL(on_double)
ON_CONTAINER(on_array, GR_TOKEN_LIST)
ON_CONTAINER(on_map, GR_TOKEN_MAP)
ON_STRING(on_str, GR_TOKEN_TEXT)
ON_STRING(on_bin, GR_TOKEN_BYTES)
ON_STRING(on_ext, GR_TOKEN_EXTENSION)

#define on_root(to) 0
#define on_array_item(to, array, item) 0
#define on_map_item(to, map, key, value) 0

#define msgpack_unpack_struct(name) struct parser##name
#define msgpack_unpack_func(result, name) static inline result parser##name
#define msgpack_unpack_callback(name) on##name
#define msgpack_unpack_object node
#define msgpack_unpack_user sink
#include <msgpack/unpack_template.h>

bool gr_tokenize(const void *frame, size_t size, gr_token *tokens)
{
    struct parser_context parser;
    size_t used = 0;
    parser.user = (sink){tokens, tokens + GR_TOKENS_MAX};
    parser_init(&parser);
    return parser_execute(&parser, frame, size, &used) > 0 && used == size;
}

const gr_token *gr_token_skip(const gr_token *token)
{
    for (size_t left = 1; left; left--, token++) {
        if (token->type == GR_TOKEN_LIST)
            left += token->count;
        else if (token->type == GR_TOKEN_MAP)
            left += 2 * (size_t)token->count;
    }
    return token;
}
