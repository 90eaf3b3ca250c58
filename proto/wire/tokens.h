/* A msgpack value as a flat list of tokens, each container followed by its contents. */
#ifndef GR_PROTO_WIRE_TOKENS_H
#define GR_PROTO_WIRE_TOKENS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GR_TOKENS_MAX = 4096 };

typedef enum gr_token_type {
    GR_TOKEN_NIL,
    GR_TOKEN_BOOLEAN,  /* in `natural` */
    GR_TOKEN_NATURAL,  /* any integer from 0 up, however it was packed */
    GR_TOKEN_NEGATIVE, /* in `integer` */
    GR_TOKEN_REAL,
    GR_TOKEN_TEXT,
    GR_TOKEN_BYTES,
    GR_TOKEN_EXTENSION,
    GR_TOKEN_LIST,
    GR_TOKEN_MAP
} gr_token_type;

typedef struct gr_token {
    gr_token_type type;
    uint32_t count; /* bytes, items or pairs */
    union {
        uint64_t natural;
        int64_t integer;
        double real;
        const char *bytes; /* in the frame */
    };
} gr_token;

/* True if the frame is exactly one value of at most GR_TOKENS_MAX tokens. Every container is then
 * whole, so a reader that follows the counts cannot run off the end. */
bool gr_tokenize(const void *frame, size_t size, gr_token *tokens);

/* The token after the value that starts at `token`. */
const gr_token *gr_token_skip(const gr_token *token);

#endif
