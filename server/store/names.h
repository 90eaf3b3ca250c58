/* Named arrays, which outlive the connection that published them.
 *
 * Each uid has a namespace of its own, which other uids reach as "UID/name". To a uid that may not
 * read it, a name looks exactly as if it did not exist. The exception is an administrator who asks
 * for the names of all users: it may list and remove them, but never open them. */
#ifndef GR_SERVER_STORE_NAMES_H
#define GR_SERVER_STORE_NAMES_H

#include "server/store/buffer.h"

/* Publishing a name again changes this struct in place, so every handle to it sees the new array.
 */
typedef struct gr_name {
    size_t refs;
    gr_buffer *buffer; /* NULL once the name has been removed */
    gr_name_shape shape;
    uint64_t bytes;
    uint32_t access;     /* GPUREDUCE_OTHERS_READ and GPUREDUCE_OTHERS_WRITE */
    uint64_t generation; /* changes each time the name is published, and never repeats */
    uint64_t serial;     /* rises along the list of names, and so serves as a cursor in it */
    uid_t uid;
    gr_charge charge;
    gr_list link;
    const char *local; /* the part of `text` after the slash */
    char text[];       /* "UID/name" */
} gr_name;

typedef struct gr_names {
    gr_list list;
    size_t count;
    uint64_t serials; /* the last number given out as a serial or a generation */
} gr_names;

void gr_names_init(gr_names *names);
void gr_names_clear(gr_names *names);

/* Checks that a client's buffer can be named with the type and shape in `request`, and gives them.
 */
gpureduce_status gr_names_check_buffer(const gr_request *request, const gr_buffer *buffer,
                                       gr_name_shape *shape, gr_error *error);

/* Fails as gr_names_publish() would because of the name itself. `flags` are gpureduce_put()'s. */
gpureduce_status gr_names_check_free(gr_names *names, uid_t caller, const char *text,
                                     uint32_t flags, gr_error *error);

/* Gives `buffer` a name, or makes it replace the array that has this name. The name takes its own
 * reference to the buffer. */
gpureduce_status gr_names_publish(gr_names *names, gr_account *account, const char *text,
                                  uint32_t flags, const gr_name_shape *shape, gr_buffer *buffer,
                                  gr_error *error);

/* Finds a name that `caller` may read, and returns a new reference to it. */
gpureduce_status gr_names_open(gr_names *names, uid_t caller, const char *text, gr_name **name,
                               gr_error *error);

/* Checks that `caller` may still read `*name`. If the name was removed and then published again,
 * this exchanges the reference for one to the new name. */
gpureduce_status gr_names_follow(gr_names *names, uid_t caller, gr_name **name, gr_error *error);

/* Removes a name of `caller`, or with `all_users` one of any uid. */
gpureduce_status gr_names_remove(gr_names *names, uid_t caller, bool all_users, const char *text,
                                 gr_error *error);

/* Lists up to GR_PAGE_MAX names that `caller` may read, and returns how many. GPUREDUCE_ALL_USERS
 * in `flags` lists any names, and tables are left out unless GPUREDUCE_TABLE is there. `*cursor` is
 * 0 for the first page. It is advanced to the next page, or set to 0 after the last. */
size_t gr_names_list(gr_names *names, uid_t caller, uint32_t flags, uint64_t *cursor,
                     gpureduce_entry *entries);

/* Accepts NULL. */
void gr_name_unref(gr_name *name);

/* Returns the name as `caller` would write it, which is without the uid for its owner. */
static inline const char *gr_name_text(const gr_name *name, uid_t caller)
{
    return name->uid == caller ? name->local : name->text;
}

#endif
