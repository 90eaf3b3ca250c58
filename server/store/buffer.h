/* A buffer is memory that jobs can use: a client's memfd, mapped and pinned, or device memory.
 *
 * Handles, names and pending requests each hold a reference, so a buffer outlives its connection
 * for as long as a job still uses it. Creating and freeing a buffer call the driver, which can
 * block, so both run on work queues. A buffer is charged to its quota before any page is touched,
 * and the charge is refunded only when the memory has been given back. */
#ifndef GR_SERVER_STORE_BUFFER_H
#define GR_SERVER_STORE_BUFFER_H

#include "server/store/catalogue.h"
#include "server/store/closer.h"
#include "server/store/region.h"

/* Creates and frees the buffers of all clients. */
typedef struct gr_allocator {
    gr_backend *backend;
    gr_closer *closer;
    gr_work_queue pinning;    /* for host memory */
    gr_work_queue allocating; /* for device memory */
    gr_arenas arenas;         /* once clients are served, only `allocating` uses these */
    gr_list regions;          /* the regions of all registered memfds */
    gr_list awaiting_refund;  /* new buffers that may fit their quota once others are freed */
    gr_list freeing;          /* buffers that are borrowed or have no reference, oldest first */
    uint64_t frees_begun;     /* how many buffers have ever entered `freeing` */
    uint64_t device_allocations;
} gr_allocator;

typedef enum gr_buffer_kind {
    GR_BUFFER_HOST,   /* a client's memfd */
    GR_BUFFER_DEVICE, /* device memory that the daemon allocates */
    GR_BUFFER_PLAN,   /* the same, holding a sorted index that only the daemon writes */
    GR_BUFFER_ROWS,   /* the same but exportable, holding a table's rows or a keyed table's block */
    GR_BUFFER_KEYED,  /* the anchor of a keyed table; see proto/job/keyed_table.h */
    GR_BUFFER_VMM,    /* a client's device memory, imported from a descriptor */
    GR_BUFFER_IPC     /* a client's device memory, imported from a legacy CUDA IPC handle */
} gr_buffer_kind;

/* What the daemon keeps of a keyed table beside its anchor. */
typedef struct gr_keyed_table {
    gr_name_shape shape;
    struct gr_buffer *block; /* what the anchor points at, or NULL before the first growth */
    uint64_t capacity;
    struct gr_growth *growth; /* the growth in progress, or NULL */
} gr_keyed_table;

/* Describes a buffer to create. */
typedef struct gr_buffer_spec {
    gr_buffer_kind kind;
    uint64_t bytes; /* ignored for HOST and IPC, whose true size is looked up */
    int fd;         /* for HOST and VMM; otherwise -1 */
    unsigned char ipc[GR_IPC_HANDLE_BYTES];
    uint64_t entries, groups; /* for PLAN */
    bool lasting;             /* it lies in lasting memory, or for KEYED its blocks do */
    /* The daemon needs it only for a while, so a buffer that finds no room waits for it. */
    bool borrowed;
    /* Called once, on the loop thread, when the buffer is ready or has failed. `error` is NULL if
     * it is ready. The call is left out if the last reference is dropped first. */
    void (*on_created)(void *context, const gr_error *error);
    void *context;
} gr_buffer_spec;

/* A buffer is charged as a buffer, for its bytes, and as a plan if it is one. */
enum { GR_BUFFER_CHARGES = 3 };

typedef struct gr_buffer {
    size_t refs;
    char *address;
    uint64_t bytes;
    gr_region *region;
    gr_buffer_spec spec;
    gr_keyed_table table; /* of a GR_BUFFER_KEYED, which holds a reference to its block */
    gr_extent extent;     /* if it lies in lasting memory */
    gr_record_slot *slot; /* of the persistent name whose buffer this is now, or NULL */
    bool spoken_for;      /* it was given to a persistent name, so any other must take a copy */

    /* The rest is private to buffer.c. */
    gr_allocator *allocator;
    gr_account *account; /* NULL once creation has ended */
    gr_charge charges[GR_BUFFER_CHARGES];
    gr_charge descriptor;
    gr_work_item item;    /* its link also serves for allocator->awaiting_refund */
    bool creating;        /* `item` is queued or running to create the buffer */
    gr_list freeing_link; /* in allocator->freeing */
    /* The allocator's `frees_begun` when this buffer was requested, and later when its own freeing
     * began. Comparing two of these tells which event came first. */
    uint64_t frees_begun;

    /* While `item` runs, only its worker thread may touch these. */
    gr_device_memory device;
    bool allocated;
    uint64_t pinned; /* bytes, from the start of the mapping */
    gr_error error;
} gr_buffer;

void gr_allocator_init(gr_allocator *allocator, uv_loop_t *loop, gr_backend *backend,
                       gr_closer *closer, gr_fd_store *fd_store, uint64_t user_limit);

/* Returns true if no buffer is being created or freed. */
bool gr_allocator_idle(const gr_allocator *allocator);

/* Fails if the account's limits leave no room for a host buffer of `bytes`, even once the buffers
 * that are being freed have gone. It reserves nothing. */
gpureduce_status gr_allocator_probe(const gr_allocator *allocator, const gr_account *account,
                                    uint64_t bytes, gr_error *error);

/* Starts to create a buffer, and gives the caller the only reference to it. On success it takes
 * ownership of `spec->fd`. */
gpureduce_status gr_buffer_new(gr_allocator *allocator, gr_account *account,
                               const gr_buffer_spec *spec, gr_buffer **buffer, gr_error *error);

/* Makes a buffer of lasting memory that an earlier daemon has left at `place`, or with no place, a
 * new anchor. It blocks, and ignores the account's limits, so it is only for starting up. */
gpureduce_status gr_buffer_adopt(gr_allocator *allocator, gr_account *account,
                                 const gr_buffer_spec *spec, const gr_place *place,
                                 gr_buffer **buffer, gr_error *error);

/* Describes the buffer that a name of this shape needs. That of a keyed table is its anchor. */
gr_buffer_spec gr_spec_of_shape(const gr_name_shape *shape);

/* The buffer that holds the data, which for a keyed table is its block. */
static inline const gr_buffer *gr_buffer_data(const gr_buffer *buffer)
{
    return buffer->table.block ? buffer->table.block : buffer;
}

/* The account that pays for a buffer that has been created. */
static inline gr_account *gr_buffer_payer(const gr_buffer *buffer)
{
    return buffer->charges[0].account;
}

/* Moves the buffer's charges from its connection to its uid. A named buffer needs this, because it
 * belongs to the uid and outlives the connection. */
void gr_buffer_charge_to_user(gr_buffer *buffer);

static inline bool gr_buffer_is_imported(const gr_buffer *buffer)
{
    return buffer->spec.kind == GR_BUFFER_VMM || buffer->spec.kind == GR_BUFFER_IPC;
}

/* Only gr_buffer_unref() calls this. */
void gr_buffer_start_freeing(gr_buffer *buffer);

static inline gr_buffer *gr_buffer_ref(gr_buffer *buffer)
{
    buffer->refs++;
    return buffer;
}

/* Accepts NULL. */
static inline void gr_buffer_unref(gr_buffer *buffer)
{
    if (buffer && --buffer->refs == 0)
        gr_buffer_start_freeing(buffer);
}

#endif
