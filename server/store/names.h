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
    gr_buffer *buffer; /* NULL once the name has been removed, and while it is refused */
    gr_name_shape shape;
    uint64_t bytes;
    uint32_t access;     /* GPUREDUCE_OTHERS_READ and GPUREDUCE_OTHERS_WRITE */
    uint64_t generation; /* changes each time the name is published, and never repeats */
    uint64_t serial;     /* rises along the list of names, and so serves as a cursor in it */
    uid_t uid;
    struct gr_persistent *persistent; /* NULL unless the name is persistent */
    const gr_error *refusal;          /* why a persistent name has no buffer, or NULL */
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

/* Returns the part of a name's text after any uid, or NULL if the text is no name of `caller`. */
const char *gr_names_own_part(uid_t caller, const char *text, gr_error *error);

/* Returns NULL if there is no such name. */
gr_name *gr_names_find(gr_names *names, uid_t uid, const char *local);

/* Finds the name that a new array would replace, or gives NULL if there is none. `flags` are
 * gpureduce_put()'s. */
gpureduce_status gr_names_find_own(gr_names *names, uid_t caller, const char *text, uint32_t flags,
                                   gr_name **name, gr_error *error);

/* Does the same for a connection's account, but adds the name if there is none. The caller must
 * then give it a buffer, or remove it. */
gpureduce_status gr_names_claim(gr_names *names, gr_account *account, const char *text,
                                uint32_t flags, gr_name **name, gr_error *error);

/* Adds a name that has no buffer yet, whatever the limits of the uid's account `user`. Returns NULL
 * on failure. */
gr_name *gr_names_add(gr_names *names, gr_account *user, const char *local, gr_error *error);

/* Gives a name its rights, its shape and a reference to its buffer, which may be NULL. */
void gr_names_assign(gr_names *names, gr_name *name, uint32_t flags, const gr_name_shape *shape,
                     gr_buffer *buffer);

/* Finds a name that `caller` may read, and returns a new reference to it. */
gpureduce_status gr_names_open(gr_names *names, uid_t caller, const char *text, gr_name **name,
                               gr_error *error);

/* Checks that `caller` may still read `*name`. If the name was removed and then published again,
 * this exchanges the reference for one to the new name. */
gpureduce_status gr_names_follow(gr_names *names, uid_t caller, gr_name **name, gr_error *error);

/* Finds a name of `caller`, or with `all_users` one of any uid. */
gpureduce_status gr_names_find_to_change(gr_names *names, uid_t caller, bool all_users,
                                         const char *text, gr_name **name, gr_error *error);

/* Handles may keep the name's struct alive, but they do not keep its buffer. */
void gr_names_remove(gr_names *names, gr_name *name);

/* Lists up to GR_PAGE_MAX names that `caller` may read, and returns how many. GPUREDUCE_ALL_USERS
 * in `flags` lists any names, and tables are left out unless GPUREDUCE_TABLE is there. `*cursor` is
 * 0 for the first page. It is advanced to the next page, or set to 0 after the last. */
size_t gr_names_list(gr_names *names, uid_t caller, uint32_t flags, uint64_t *cursor,
                     const gr_name **listed);

/* Describes a name to `caller`, but for what only a persistent one has. */
gpureduce_entry gr_name_describe(const gr_name *name, uid_t caller);

/* Accepts NULL. */
void gr_name_unref(gr_name *name);

/* The rights among gpureduce_put()'s flags. Whoever may write may also read. */
static inline uint32_t gr_access_of(uint32_t flags)
{
    uint32_t access = flags & (GPUREDUCE_OTHERS_READ | GPUREDUCE_OTHERS_WRITE);
    return access ? access | GPUREDUCE_OTHERS_READ : 0;
}

/* Returns the name as `caller` would write it, which is without the uid for its owner. */
static inline const char *gr_name_text(const gr_name *name, uid_t caller)
{
    return name->uid == caller ? name->local : name->text;
}

#endif
