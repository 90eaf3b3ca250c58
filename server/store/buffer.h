/* Memory that jobs can use: a client's memfd, mapped and pinned, or memory on the device.
 *
 * Handles, names and jobs each hold a reference, so a buffer outlives its connection for as long as
 * work on it goes on. Making and unmaking one call the driver, and so run as chores. Its quota is
 * charged before any page is touched, and refunded once the memory is really gone. */
#ifndef GR_SERVER_STORE_BUFFER_H
#define GR_SERVER_STORE_BUFFER_H

#include "proto/wire/message.h"
#include "server/backend/backend.h"
#include "server/store/work_queue.h"

/* The bytes behind a buffer. Buffers that map one memfd share a region, so that an overlap between
 * them is seen although their addresses differ. */
typedef struct gr_region {
    gr_list claims; /* the scheduler's, oldest first */
    size_t writers; /* claims that write */
    size_t buffers;
    dev_t device;
    ino_t inode;
    gr_list link;
} gr_region;

typedef struct gr_allocator {
    gr_backend *backend;
    gr_work_queue pinning, allocating;
    gr_closer closer;
    gr_list regions;         /* of memfds */
    gr_list awaiting_refund; /* buffers that wait for the refunds of dying ones */
    gr_list freeing;         /* oldest first */
    uint64_t frees_begun;    /* that have begun */
    uint64_t device_allocations;
} gr_allocator;

typedef enum gr_buffer_kind {
    GR_BUFFER_HOST,
    GR_BUFFER_DEVICE,
    GR_BUFFER_PLAN,
    GR_BUFFER_VMM,
    GR_BUFFER_IPC
} gr_buffer_kind;

typedef struct gr_buffer_source {
    gr_buffer_kind kind;
    uint64_t bytes; /* ignored for HOST and IPC, whose true size is looked up */
    int fd;         /* HOST, VMM; otherwise -1 */
    unsigned char ipc[GR_IPC_HANDLE_BYTES];
    uint64_t entries, groups; /* PLAN */
    /* Called once, from the loop, unless the buffer is dropped first. `error` is NULL if the buffer
     * can now be used. */
    void (*on_created)(void *context, const gr_error *error);
    void *context;
} gr_buffer_source;

enum { GR_BUFFER_CHARGES = 3 };

typedef struct gr_buffer {
    size_t refs;
    char *address;
    uint64_t bytes;
    gr_region *region;
    gr_buffer_source source;

    /* The rest is private. While the chore runs, its thread has `device`, `pinned` and `error`. */
    gr_allocator *allocator;
    gr_account *account; /* until it is settled */
    gr_charge charges[GR_BUFFER_CHARGES];
    gr_charge descriptor;
    gr_work_item item;
    bool creating;
    gr_list freeing_link; /* in memory->dying */
    uint64_t frees_begun; /* that began before it was asked for, or before its own */
    gr_device_memory device;
    bool allocated;
    uint64_t pinned;
    gr_error error;
} gr_buffer;

/* Gives libuv's error code, as gr_closer_init() does. */
int gr_allocator_init(gr_allocator *allocator, uv_loop_t *loop, gr_backend *backend);
bool gr_allocator_idle(const gr_allocator *allocator);

/* Starts making a buffer, and gives the caller its one reference. Takes `source->fd` on success. */
gpureduce_status gr_buffer_new(gr_allocator *allocator, gr_account *account,
                               const gr_buffer_source *source, gr_buffer **buffer, gr_error *error);

/* Stops counting the buffer against its connection, since a name now keeps it. */
void gr_buffer_charge_to_user(gr_buffer *buffer);

void gr_buffer_start_freeing(gr_buffer *buffer);

static inline gr_buffer *gr_buffer_ref(gr_buffer *buffer)
{
    buffer->refs++;
    return buffer;
}

static inline void gr_buffer_unref(gr_buffer *buffer)
{
    if (buffer && --buffer->refs == 0)
        gr_buffer_start_freeing(buffer);
}

#endif
