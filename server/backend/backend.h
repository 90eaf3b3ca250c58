/* The one interface between the daemon and what computes.
 *
 * Above it: connections, lifetimes, ordering, fairness and quotas. Below it: memory and running
 * tasks. The scheduler never has two tasks in flight where one writes what the other touches, so a
 * back end may run what it is given in any order and all at once.
 */
#ifndef GR_SERVER_BACKEND_BACKEND_H
#define GR_SERVER_BACKEND_BACKEND_H

#include "proto/job/job.h"
#include "server/backend/scratch_queue.h"

#include <inttypes.h>

/* Host memory is pinned in pieces of at most this size, since the driver holds up every launch
 * while it pins one. An array may span pieces. */
enum { GR_PIN_PIECE = 4 << 20 };

/* What a back end keeps of a prepared chain. */
typedef struct gr_chain_graph gr_chain_graph;
enum { GR_MAX_CHAIN_GRAPHS = 512 };

/* What a chain asks of a back end. Its steps use one block of scratch memory in turn. */
typedef struct gr_demand {
    double cost; /* in the back end's own units */
    uint64_t scratch_bytes;
    size_t largest_scratch_step;
} gr_demand;

static inline void gr_demand_add(gr_demand *demand, size_t step, double cost,
                                 uint64_t scratch_bytes)
{
    demand->cost += cost;
    if (scratch_bytes > demand->scratch_bytes) {
        demand->scratch_bytes = scratch_bytes;
        demand->largest_scratch_step = step;
    }
}

/* A chain of steps. One that fails stops those after it. */
typedef struct gr_task {
    /* Set by the scheduler, and left alone until the task is finished or abandoned. */
    const gr_job *steps;
    size_t step_count;
    gr_chain_graph *graph; /* from capture() of the same steps, or NULL; one task's at a time */

    /* Zero at the first submit(), and set by the back end before poll() returns the task. */
    bool finished;  /* false: one slice is done, and submit() runs the next */
    bool committed; /* a slice may have changed an accumulator: too late to abandon */
    gr_error error; /* of a finished task */
    gpureduce_fault fault;
    size_t failed_step;

    /* The scheduler asks about this only through the functions of scratch_queue.h. */
    gr_scratch_ticket scratch;

    /* Private to the back end. A task that is refused has no `state` yet, so its demand is kept
     * here, and it is measured only once however often it is submitted. */
    void *state; /* NULL until the task starts, and again once it has ended */
    bool measured;
    gr_demand demand;
    struct gr_task *next;
} gr_task;

/* Makes a task ready for its first submit(), as zeroing it and setting its steps would. This is on
 * every request's path, so it leaves out the error's message, which is most of the struct. */
static inline void gr_task_init(gr_task *task, const gr_job *steps, size_t step_count)
{
    task->steps = steps;
    task->step_count = step_count;
    task->graph = NULL;
    task->finished = task->committed = task->measured = false;
    task->error.status = GPUREDUCE_OK;
    task->fault = (gpureduce_fault){0};
    task->failed_step = 0;
    task->scratch = (gr_scratch_ticket){0};
    task->state = NULL;
}

typedef enum gr_device_kind {
    GR_DEVICE_OWNED, /* from allocate() */
    GR_DEVICE_VMM,   /* from import_fd() */
    GR_DEVICE_IPC    /* from import_ipc() */
} gr_device_kind;

typedef struct gr_device_memory {
    void *address;
    uint64_t bytes;
    gr_device_kind kind;
} gr_device_memory;

/* Read on the loop thread. */
typedef struct gr_backend_counters {
    uint64_t graph_captures;
    uint64_t graph_replays;
    uint64_t direct_launches;
    uint64_t batches;      /* launches that waiting tasks shared */
    uint64_t batched_jobs; /* tasks in those launches */
    uint64_t resident_launches;
    uint64_t resident_jobs;
    uint64_t scratch_allocations;
    uint64_t scratch_bytes; /* held now */
} gr_backend_counters;

typedef struct gr_backend_config {
    int device;
    unsigned threads;       /* CPU back end; 0: one for each core */
    bool batching;          /* small tasks may share a launch */
    bool persistent_kernel; /* a kernel may linger for small tasks */
    uint64_t scratch_limit; /* the most scratch memory of all tasks; see gr_backend_set_sizes() */
    uint64_t hang_ms;       /* a slice that takes longer is hung */
    void (*wake)(void *context); /* callable from any thread: poll() has news */
    void *context;
} gr_backend_config;

typedef struct gr_backend gr_backend;

typedef struct gr_backend_ops {
    /* Nothing may be in flight, unless the back end has failed. */
    void (*destroy)(gr_backend *backend);

    /* These may block, and run on worker threads. Pinned memory keeps its address. */
    gpureduce_status (*pin)(gr_backend *backend, void *piece, size_t bytes, gr_error *error);
    void (*unpin)(gr_backend *backend, void *piece);
    /* Zeroed; `bytes` may be 0. */
    gpureduce_status (*allocate)(gr_backend *backend, uint64_t bytes, gr_device_memory *memory,
                                 gr_error *error);
    /* The caller keeps `fd`. Either import may be NULL where the back end has no such memory. */
    gpureduce_status (*import_fd)(gr_backend *backend, int fd, uint64_t bytes,
                                  gr_device_memory *memory, gr_error *error);
    gpureduce_status (*import_ipc)(gr_backend *backend, const void *handle,
                                   gr_device_memory *memory, gr_error *error);
    void (*release)(gr_backend *backend, const gr_device_memory *memory);

    /* The rest run on the loop thread. They do not wait for the device, except that growing or
     * trimming the scratch memory, or a refused launch, may wait for the running slices. */

    /* May give NULL where the steps gain nothing from it, and is then not asked again. Both may be
     * NULL, too. */
    gpureduce_status (*graph_new)(gr_backend *backend, const gr_job *steps, size_t count,
                                  gr_chain_graph **graph, gr_error *error);
    void (*graph_free)(gr_backend *backend, gr_chain_graph *graph);

    /* Takes a task, or the next slice of one. False means that there is no room for this task
     * until poll() has returned another; other tasks may still fit. Refused tasks are offered again
     * before newer ones. Errors come through poll(). */
    bool (*submit)(gr_backend *backend, gr_task *task);
    /* Starts what submit() has gathered. */
    void (*flush)(gr_backend *backend);
    /* A task whose slice has ended, or NULL. Cheap enough to spin on. */
    gr_task *(*poll)(gr_backend *backend);
    /* Ends a task that poll() returned unfinished and not committed, or one that waits for scratch.
     */
    void (*abandon)(gr_backend *backend, gr_task *task);
    /* Called before the loop sleeps, which it does only if poll() then gives NULL. Arranges for
     * wake() when a slice ends, and returns the milliseconds after which poll() and rest() are due
     * in any case, or -1. */
    int (*prepare_to_sleep)(gr_backend *backend);
} gr_backend_ops;

struct gr_backend {
    const gr_backend_ops *ops;
    const char *name;
    char device[128];
    uint64_t device_bytes, scratch_limit;
    gr_backend_counters counters;
    /* GPUREDUCE_DEVICE_FAULT once the device has failed or hung. Tasks in flight then never come
     * back, their memory must stay mapped, and only a new process recovers. */
    gr_error failure;
};

/* A block of scratch memory goes back once no task of about its size has used it for this long. */
enum { GR_SCRATCH_IDLE_MS = 2000 };

/* Sets the device's size, which is also the limit on scratch memory where `config` gives 0. */
static inline void gr_backend_set_sizes(gr_backend *backend, const gr_backend_config *config,
                                        uint64_t device_bytes)
{
    backend->device_bytes = device_bytes;
    backend->scratch_limit = config->scratch_limit ? config->scratch_limit : device_bytes;
}

static inline gpureduce_status gr_fail_scratch_limit(gr_error *error, const gr_backend *backend,
                                                     uint64_t bytes)
{
    return gr_fail(error, GPUREDUCE_LIMIT,
                   "the job needs %" PRIu64
                   " bytes of scratch memory, but the limit --max-scratch-bytes is %" PRIu64,
                   bytes, backend->scratch_limit);
}

gpureduce_status gr_cpu_backend_new(const gr_backend_config *config, gr_backend **backend,
                                    gr_error *error);

/* Exists only where GR_HAVE_CUDA is defined. */
gpureduce_status gr_cuda_backend_new(const gr_backend_config *config, gr_backend **backend,
                                     gr_error *error);

#endif
