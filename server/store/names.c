#include "server/store/names.h"

#include "proto/base/utf8.h"
#include "proto/job/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A name is limited so that it still fits in a request with the longest uid and a slash before it.
 */
enum { UID_DIGITS = 10, LOCAL_MAX = GR_TEXT_MAX - UID_DIGITS - 1 };

typedef struct key {
    uid_t uid;
    const char *local;
} key;

/* Parses "UID/name", or a bare name in the namespace of `caller`. */
static gpureduce_status parse(const char *text, uid_t caller, key *parsed, gr_error *error)
{
    size_t digits = strspn(text, "0123456789");
    *parsed = (key){caller, text};
    if (digits > 0 && digits <= UID_DIGITS && text[digits] == '/') {
        unsigned long long uid = strtoull(text, NULL, 10);
        if (uid == (uid_t)uid)
            *parsed = (key){(uid_t)uid, text + digits + 1};
    }
    size_t length = strlen(parsed->local);
    if (length == 0 || length > LOCAL_MAX)
        return gr_fail(error, GPUREDUCE_INVALID, "the name has %zu bytes, but it needs 1 to %d",
                       length, LOCAL_MAX);
    for (size_t at = 0, bytes = 0; at < length; at += bytes) {
        bytes = gr_printable_length(parsed->local + at, length - at);
        if (!bytes || parsed->local[at] == '/')
            return gr_fail(error, GPUREDUCE_INVALID,
                           "byte %zu of the name is 0x%02x, but a name is printable UTF-8, and has "
                           "a slash only after a uid",
                           (size_t)(parsed->local - text) + at, (unsigned char)parsed->local[at]);
    }
    return GPUREDUCE_OK;
}

/* A linear search is enough. Jobs reach a name through their handle, so only rare requests, such as
 * publish and open, come here. */
gr_name *gr_names_find(gr_names *names, uid_t uid, const char *local)
{
    GR_LIST_EACH (at, &names->list) {
        gr_name *name = GR_CONTAINER(at, gr_name, link);
        if (name->uid == uid && strcmp(name->local, local) == 0)
            return name;
    }
    return NULL;
}

static bool may_read(const gr_name *name, uid_t caller)
{
    return name && (name->uid == caller || name->access);
}

static gpureduce_status not_found(key wanted, uid_t caller, gr_error *error)
{
    if (wanted.uid == caller)
        return gr_fail(error, GPUREDUCE_NOT_FOUND,
                       "no array is named \"%.120s\"; names do not survive a restart of the daemon "
                       "unless they are persistent",
                       wanted.local);
    return gr_fail(error, GPUREDUCE_NOT_FOUND,
                   "uid %u has no array named \"%.120s\" that is open to others",
                   (unsigned)wanted.uid, wanted.local);
}

/* Parses a name that is about to be changed, which only its owner may do. */
static gpureduce_status parse_own(const char *text, uid_t caller, key *parsed, gr_error *error)
{
    if (parse(text, caller, parsed, error) != GPUREDUCE_OK)
        return error->status;
    if (parsed->uid != caller)
        return gr_fail(
            error, GPUREDUCE_DENIED,
            "only uid %u may make, replace, remove, save or restore \"%.120s\", and this is uid %u",
            (unsigned)parsed->uid, text, (unsigned)caller);
    return GPUREDUCE_OK;
}

gpureduce_status gr_names_check_buffer(const gr_request *request, const gr_buffer *buffer,
                                       gr_name_shape *shape, gr_error *error)
{
    const gpureduce_array *array =
        &(gpureduce_array){.dtype = request->dtype, .rows = request->rows, .cols = request->cols};
    const gr_buffer_spec *spec = &buffer->spec;
    bool plan = spec->kind == GR_BUFFER_PLAN;
    if (!plan && spec->kind != GR_BUFFER_DEVICE)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "only a plan or the daemon's own device memory can be named");
    if (gr_array_check(array, "the named array", error) != GPUREDUCE_OK)
        return error->status;
    if (plan != (array->dtype == GPUREDUCE_PLAN) ||
        (plan && (array->rows != spec->entries || array->cols != spec->groups)))
        return gr_fail(error, GPUREDUCE_INVALID,
                       "a plan, and only a plan, is named with the type plan and its own shape");
    if (plan && (request->flags & GPUREDUCE_OTHERS_WRITE))
        return gr_fail(error, GPUREDUCE_INVALID, "nothing writes a plan, so others cannot");
    if (gr_dtype_is_quantised(array->dtype))
        TRY(gr_table_width_check(array->cols, "the table", error));
    if (gr_array_bytes(array) > buffer->bytes)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "the named array needs %" PRIu64 " bytes, but its buffer has %" PRIu64,
                       gr_array_bytes(array), buffer->bytes);
    *shape = (gr_name_shape){.dtype = array->dtype,
                             .flags = gr_dtype_is_quantised(array->dtype) ? GPUREDUCE_TABLE : 0,
                             .rows = array->rows,
                             .cols = array->cols};
    return GPUREDUCE_OK;
}

gr_name *gr_names_add(gr_names *names, gr_account *user, const char *local, gr_error *error)
{
    size_t size = UID_DIGITS + strlen(local) + 2;
    gr_name *name = calloc(1, sizeof *name + size);
    if (!name) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another name");
        return NULL;
    }
    gr_charge_force(&name->charge, user, GR_BUFFERS, 1);
    snprintf(name->text, size, "%u/%s", (unsigned)user->uid, local);
    name->local = strchr(name->text, '/') + 1;
    name->refs = 1;
    name->uid = user->uid;
    name->serial = ++names->serials;
    gr_list_append(&names->list, &name->link);
    names->count++;
    return name;
}

const char *gr_names_own_part(uid_t caller, const char *text, gr_error *error)
{
    key wanted;
    return parse_own(text, caller, &wanted, error) == GPUREDUCE_OK ? wanted.local : NULL;
}

gpureduce_status gr_names_find_own(gr_names *names, uid_t caller, const char *text, uint32_t flags,
                                   gr_name **name, gr_error *error)
{
    const char *local = gr_names_own_part(caller, text, error);
    if (!local)
        return error->status;
    *name = gr_names_find(names, caller, local);
    if (*name && (flags & GPUREDUCE_IF_ABSENT))
        return gr_fail(error, GPUREDUCE_EXISTS, "an array is already named \"%.120s\"", local);
    return GPUREDUCE_OK;
}

gpureduce_status gr_names_claim(gr_names *names, gr_account *account, const char *text,
                                uint32_t flags, gr_name **name, gr_error *error)
{
    TRY(gr_names_find_own(names, account->uid, text, flags, name, error));
    if (*name)
        return GPUREDUCE_OK;
    TRY(gr_account_check(account->parent, GR_BUFFERS, 1, error));
    *name =
        gr_names_add(names, account->parent, gr_names_own_part(account->uid, text, error), error);
    return *name ? GPUREDUCE_OK : error->status;
}

void gr_names_assign(gr_names *names, gr_name *name, uint32_t flags, const gr_name_shape *shape,
                     gr_buffer *buffer)
{
    gr_buffer *replaced = name->buffer;
    name->buffer = buffer;
    name->shape = *shape;
    name->bytes = gr_array_bytes(
        &(gpureduce_array){.dtype = shape->dtype, .rows = shape->rows, .cols = shape->cols});
    name->access = gr_access_of(flags);
    name->generation = ++names->serials;
    if (buffer) {
        name->refusal = NULL;
        gr_buffer_charge_to_user(gr_buffer_ref(buffer));
    }
    gr_buffer_unref(replaced);
}

static gpureduce_status open_key(gr_names *names, uid_t caller, key wanted, gr_name **name,
                                 gr_error *error)
{
    gr_name *found = gr_names_find(names, wanted.uid, wanted.local);
    if (!may_read(found, caller))
        return not_found(wanted, caller, error);
    if (found->refusal) {
        *error = *found->refusal;
        return error->status;
    }
    found->refs++;
    *name = found;
    return GPUREDUCE_OK;
}

gpureduce_status gr_names_open(gr_names *names, uid_t caller, const char *text, gr_name **name,
                               gr_error *error)
{
    key wanted;
    if (parse(text, caller, &wanted, error) != GPUREDUCE_OK)
        return error->status;
    return open_key(names, caller, wanted, name, error);
}

gpureduce_status gr_names_follow(gr_names *names, uid_t caller, gr_name **name, gr_error *error)
{
    gr_name *old = *name;
    if (old->buffer && may_read(old, caller))
        return GPUREDUCE_OK;
    gpureduce_status status = open_key(names, caller, (key){old->uid, old->local}, name, error);
    if (status == GPUREDUCE_OK)
        gr_name_unref(old);
    return status;
}

void gr_name_unref(gr_name *name)
{
    if (name && --name->refs == 0)
        free(name);
}

void gr_names_remove(gr_names *names, gr_name *name)
{
    gr_list_remove(&name->link);
    names->count--;
    gr_charge_refund(&name->charge);
    gr_buffer_unref(name->buffer);
    name->buffer = NULL;
    gr_name_unref(name);
}

gpureduce_status gr_names_find_to_change(gr_names *names, uid_t caller, bool all_users,
                                         const char *text, gr_name **name, gr_error *error)
{
    key wanted;
    if ((all_users ? parse : parse_own)(text, caller, &wanted, error) != GPUREDUCE_OK)
        return error->status;
    *name = gr_names_find(names, wanted.uid, wanted.local);
    if (*name)
        return GPUREDUCE_OK;
    if (wanted.uid == caller)
        return not_found(wanted, caller, error);
    return gr_fail(error, GPUREDUCE_NOT_FOUND, "uid %u has no array named \"%.120s\"",
                   (unsigned)wanted.uid, wanted.local);
}

size_t gr_names_list(gr_names *names, uid_t caller, uint32_t flags, uint64_t *cursor,
                     const gr_name **listed)
{
    size_t count = 0;
    GR_LIST_EACH (at, &names->list) {
        const gr_name *name = GR_CONTAINER(at, gr_name, link);
        if (name->serial <= *cursor || (name->shape.flags & ~flags & GPUREDUCE_TABLE) ||
            !((flags & GPUREDUCE_ALL_USERS) || may_read(name, caller)))
            continue;
        if (count == GR_PAGE_MAX)
            return count;
        listed[count++] = name;
        *cursor = name->serial;
    }
    *cursor = 0;
    return count;
}

gpureduce_entry gr_name_describe(const gr_name *name, uid_t caller)
{
    const gr_buffer *block = name->buffer ? name->buffer->table.block : NULL;
    return (gpureduce_entry){.size = sizeof(gpureduce_entry),
                             .flags = name->access | name->shape.flags,
                             .name = gr_name_text(name, caller),
                             .uid = name->uid,
                             .dtype = name->shape.dtype,
                             .rows = name->shape.rows,
                             .cols = name->shape.cols,
                             .bytes = block ? block->bytes : name->bytes,
                             .max_rows = name->shape.max_rows};
}

void gr_names_init(gr_names *names)
{
    *names = (gr_names){0};
    gr_list_init(&names->list);
}

void gr_names_clear(gr_names *names)
{
    GR_LIST_EACH (at, &names->list)
        gr_names_remove(names, GR_CONTAINER(at, gr_name, link));
}
