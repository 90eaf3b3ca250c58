/* The tables that say how each struct of message.h looks on the wire. The encoder and the decoder
 * both walk them, so a new field is one line in schema.c. */
#ifndef GR_PROTO_WIRE_SCHEMA_H
#define GR_PROTO_WIRE_SCHEMA_H

#include "proto/wire/message.h"

enum { GR_FRAME_REQUEST = 0, GR_FRAME_REPLY = 1 };

typedef enum gr_kind {
    /* in C                                   on the wire */
    GR_KIND_U32,      /* uint32_t            integer */
    GR_KIND_U64,      /* uint64_t            integer */
    GR_KIND_I64,      /* int64_t             integer */
    GR_KIND_REAL,     /* double              number */
    GR_KIND_RANGE,    /* two doubles         [lo, hi] */
    GR_KIND_FLAG,     /* `bit` of a uint32_t boolean */
    GR_KIND_WORD,     /* an enumeration      one of `words` */
    GR_KIND_WORD_SET, /* uint32_t            a list of `words`, by bit */
    GR_KIND_TEXT,     /* const char *        str */
    GR_KIND_BYTES,    /* gr_bytes            bin */
    GR_KIND_ARRAY,    /* gpureduce_array     [buffer, offset, dtype, rows, cols] */
    GR_KIND_ARRAYS,   /* pointer, size_t     a list of at most `max_items` such arrays */
    GR_KIND_STRUCT,   /* a struct            a map, by `schema` */
    GR_KIND_LIST,     /* pointer, size_t     a list of at most `max_items` such maps */
    GR_KIND_OPERANDS, /* an array of structs the same, up to the first that opens with no array */
    GR_KIND_LABELS,   /* gr_stat's `labels`  a map of text to text */
    GR_KIND_LIMITS    /* gr_limit *, size_t  a map of text to integer */
} gr_kind;

typedef struct gr_schema gr_schema;

typedef struct gr_field {
    const char *name;
    uint32_t length; /* of the name */
    gr_kind kind;
    uint32_t offset;
    union {
        uint32_t bit;
        uint32_t max_items;
    };
    union {
        const gr_words *words;
        const gr_schema *schema;
    };
} gr_field;

/* One kind of map. The masks are bits by position in `fields`. */
struct gr_schema {
    const gr_field *fields;
    uint64_t allowed;
    uint64_t always; /* written even when zero; a request must have them */
    uint32_t size;   /* of the struct, where it is an item of a list */
    bool sized;      /* the struct opens with its size */
};

/* The layout of a list in a struct of message.h: a pointer, and then a count. */
typedef struct gr_item_list {
    const void *items;
    size_t count;
} gr_item_list;

/* Over gpureduce_job for `job`, else over gr_request. */
extern const gr_schema gr_argument_schemas[GR_METHOD_COUNT];
/* Over gr_hello for `hello`, else over gr_reply. */
extern const gr_schema gr_result_schemas[GR_METHOD_COUNT];
/* Over gr_reply: an error, and any result but that of `hello`. */
extern const gr_schema gr_error_schema, gr_any_result_schema;

#endif
