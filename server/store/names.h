/* Named arrays. Each uid has a namespace of its own, which others reach as "UID/name". To a uid
 * that may not read it, a name looks exactly as if it did not exist. */
#ifndef GR_SERVER_STORE_NAMES_H
#define GR_SERVER_STORE_NAMES_H

#include "server/store/buffer.h"

typedef struct gr_name_shape {
    gpureduce_dtype dtype;
    uint64_t rows, cols;
} gr_name_shape;

/* A replacement changes this in place, so whoever holds a reference follows it. */
typedef struct gr_name {
    size_t refs;
    gr_buffer *buffer; /* NULL once removed */
    gr_name_shape shape;
    uint64_t bytes;
    uint32_t access;     /* GPUREDUCE_OTHERS_READ, GPUREDUCE_OTHERS_WRITE */
    uint64_t generation; /* of this content and access; never repeats */
    uint64_t serial;     /* rises along the list */
    uid_t uid;
    gr_charge charge;
    gr_list link;
    const char *local; /* the part of `text` after the slash */
    char text[];       /* "UID/name" */
} gr_name;

typedef struct gr_names {
    gr_list list;
    size_t count;
    uint64_t serials;
} gr_names;

void gr_names_init(gr_names *names);
void gr_names_clear(gr_names *names);

/* Takes name, dtype, rows, cols and flags from `request`. */
gpureduce_status gr_names_publish(gr_names *names, gr_account *account, const gr_request *request,
                                  gr_buffer *buffer, gr_error *error);

/* Gives a new reference. */
gpureduce_status gr_names_open(gr_names *names, uid_t caller, const char *text, gr_name **name,
                               gr_error *error);

/* Checks that `caller` may still read `*name`. If it was removed and has been made again, swaps the
 * reference for one to its successor. */
gpureduce_status gr_names_follow(gr_names *names, uid_t caller, gr_name **name, gr_error *error);

gpureduce_status gr_names_remove(gr_names *names, uid_t caller, const char *text, gr_error *error);

/* Fills up to GR_PAGE_MAX entries, gives their count, and moves `*cursor` on; to 0 at the end. */
size_t gr_names_list(gr_names *names, uid_t caller, uint64_t *cursor, gpureduce_entry *entries);

void gr_name_unref(gr_name *name);

/* The name as `caller` spells it. */
static inline const char *gr_name_text(const gr_name *name, uid_t caller)
{
    return name->uid == caller ? name->local : name->text;
}

#endif
