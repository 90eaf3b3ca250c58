#include "server/store/handles.h"

#include <stdlib.h>

/* Doubles the table. Numbers that differ modulo a power of two also differ modulo its double, so no
 * two handles collide in the new table. */
static bool grow(gr_handles *handles)
{
    size_t capacity = handles->capacity ? 2 * handles->capacity : 16;
    gr_handle *table = calloc(capacity, sizeof *table);
    if (!table)
        return false;
    for (size_t i = 0; i < handles->capacity; i++)
        if (handles->table[i].number)
            table[handles->table[i].number & (capacity - 1)] = handles->table[i];
    free(handles->table);
    handles->table = table;
    handles->capacity = capacity;
    return true;
}

gr_handle *gr_handles_add(gr_handles *handles, gr_error *error)
{
    if (2 * handles->count >= handles->capacity && !grow(handles)) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another handle");
        return NULL;
    }
    gr_handle *handle = NULL;
    do
        handle = &handles->table[++handles->last & (handles->capacity - 1)];
    while (handle->number);
    handle->number = handles->last;
    handles->count++;
    return handle;
}

void gr_handle_set(gr_handle *handle, gr_handle_kind kind, void *object, void (*release)(void *))
{
    handle->kind = kind;
    handle->object = object;
    handle->release = release;
}

static void release_buffer(void *buffer)
{
    gr_buffer_unref(buffer);
}

void gr_handle_set_buffer(gr_handle *handle, gr_buffer *buffer)
{
    gr_handle_set(handle, GR_HANDLE_BUFFER, buffer, release_buffer);
}

static void release_name(void *name)
{
    gr_name_unref(name);
}

void gr_handle_set_name(gr_handle *handle, gr_name *name)
{
    gr_handle_set(handle, GR_HANDLE_NAME, name, release_name);
    handle->opened = name->shape;
}

void gr_handles_remove(gr_handles *handles, gr_handle *handle)
{
    if (handle->release)
        handle->release(handle->object);
    gr_charge_refund(&handle->charge);
    *handle = (gr_handle){0};
    handles->count--;
}

void gr_handles_clear(gr_handles *handles)
{
    for (size_t i = 0; i < handles->capacity; i++)
        if (handles->table[i].number)
            gr_handles_remove(handles, &handles->table[i]);
    free(handles->table);
    *handles = (gr_handles){0};
}
