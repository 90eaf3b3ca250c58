/* The interface between the daemon and a back end, which is the part that computes.
 *
 * The daemon deals with connections, lifetimes, ordering, fairness and quotas. A back end provides
 * memory and runs tasks. The scheduler never has two tasks in flight where one writes what the
 * other touches, so a back end may run what it is given in any order, or all at once. */
#ifndef GR_SERVER_BACKEND_BACKEND_H
#define GR_SERVER_BACKEND_BACKEND_H

#include "proto/job/job.h"
#include "server/backend/scratch_queue.h"

#include <inttypes.h>

/* Host memory is pinned in pieces of at most this size, because the driver holds up every launch
 * while it pins one. An array may span several pieces. */
enum { GR_PIN_PIECE = 4 << 20 };

/* A prepared chain in a form that the back end can launch cheaply, such as a CUDA graph. */
typedef struct gr_chain_graph gr_chain_graph;
enum { GR_MAX_CHAIN_GRAPHS = 512 };

/* The work and the scratch memory that a chain needs. Its steps use the same block of scratch
 * memory one after another, so the chain needs as much as its largest step. */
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

/* A list of tasks; task_queue.h has its functions. */
typedef struct gr_task_queue {
    struct gr_task *first, *last;
} gr_task_queue;

/* What a back end remembers of one connection, so that it can share its own queues fairly among
 * connections. It is all zero at first, and private to the back end. */
typedef struct gr_flow {
    gr_task_queue small;  /* small tasks that wait for a thread */
    struct gr_flow *next; /* in the line of flows that may start one */
    bool in_line;
    unsigned small_running; /* small tasks that have a thread */
    unsigned large;         /* large tasks that have started and not ended */
} gr_flow;

/* One run of a chain of steps, each a job that has passed gr_job_check() and gr_job_place(). A step
 * that fails stops those after it. A back end runs a task in one or more slices, and hands it back
 * to the scheduler after each. */
typedef struct gr_task {
    /* The scheduler sets these, and leaves them alone until the task is finished or abandoned. */
    const gr_job *steps;
    size_t step_count;
    /* The steps form waves of consecutive steps, none of which writes what another touches. This
     * has a bit for each step that is in the same wave as the one before it. A back end may run a
     * wave's steps together, as long as those after a step that fails write nothing. */
    uint32_t independent_steps;
    gr_chain_graph *graph; /* from graph_new() for these steps, or NULL */
    gr_flow *flow;         /* the same for all tasks of a connection */

    /* The back end sets these before poll() returns the task. They are zero at first. */
    bool finished;  /* if false, a slice has ended, and submit() runs the next */
    bool committed; /* an accumulator may have changed, so the task must run to its end */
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
    size_t next_step; /* of a task that has no `state` to say where its next slice begins */
    struct gr_task *next;
} gr_task;

/* Makes a task ready for its first submit(), as zeroing it and setting its steps would. This is on
 * every request's path, so it leaves out the error's message, which is most of the struct. */
static inline void gr_task_init(gr_task *task, const gr_job *steps, size_t step_count)
{
    task->steps = steps;
    task->step_count = step_count;
    task->independent_steps = 0;
    task->graph = NULL;
    task->finished = task->committed = task->measured = false;
    task->error.status = GPUREDUCE_OK;
    task->fault = (gpureduce_fault){0};
    task->failed_step = task->next_step = 0;
    task->scratch = (gr_scratch_ticket){0};
    task->state = NULL;
}

typedef enum gr_device_kind {
    GR_DEVICE_OWNED,      /* from allocate() */
    GR_DEVICE_EXPORTABLE, /* the same, but of a kind that a descriptor can keep alive */
    GR_DEVICE_VMM,        /* from import_fd() */
    GR_DEVICE_IPC         /* from import_ipc() */
} gr_device_kind;

typedef struct gr_device_memory {
    void *address;
    uint64_t bytes;
    gr_device_kind kind;
} gr_device_memory;

/* What the daemon's metrics report about the back end. Only the loop thread touches these. */
typedef struct gr_backend_counters {
    uint64_t graph_captures;
    uint64_t graph_replays;
    uint64_t direct_launches;
    uint64_t batches;      /* mailbox launches that served a batch of waiting jobs */
    uint64_t batched_jobs; /* jobs in those batches */
    /* Launches of the persistent mailbox kernel, and the jobs that it served. */
    uint64_t resident_launches;
    uint64_t resident_jobs;
    uint64_t scratch_allocations;
    uint64_t scratch_bytes; /* held now */
} gr_backend_counters;

typedef struct gr_backend_config {
    int device;
    unsigned threads;            /* for the CPU back end; 0 means one for each core */
    bool batching;               /* small tasks may share a launch */
    bool persistent_kernel;      /* a kernel may keep running to wait for small tasks */
    uint64_t scratch_limit;      /* for all tasks together; 0 means the size of the device */
    uint64_t hang_ms;            /* a slice that takes longer is hung */
    void (*wake)(void *context); /* wakes the loop to poll(); any thread may call it */
    void *context;
    /* Tells the operator why starting the back end will take long. It may be NULL. */
    void (*announce_wait)(const char *reason);
} gr_backend_config;

typedef struct gr_backend gr_backend;

typedef struct gr_backend_ops {
    /* No task may be in flight, unless the back end has failed. */
    void (*destroy)(gr_backend *backend);

    /* The operations from here to release() may block, and run on worker threads.
     *
     * pin() lets the device reach a piece of host memory at the address that it has on the host. */
    gpureduce_status (*pin)(gr_backend *backend, void *piece, size_t bytes, gr_error *error);
    void (*unpin)(gr_backend *backend, void *piece);
    /* Allocates zeroed device memory. `bytes` may be 0, but for exportable memory it is a positive
     * multiple of the back end's `exportable_granule`. */
    gpureduce_status (*allocate)(gr_backend *backend, gr_device_kind kind, uint64_t bytes,
                                 gr_device_memory *memory, gr_error *error);
    /* Does the same for exportable memory, and gives a descriptor that keeps it alive. */
    gpureduce_status (*allocate_exported)(gr_backend *backend, uint64_t bytes,
                                          gr_device_memory *memory, int *fd, gr_error *error);
    /* Maps such memory again, even in a later process. The caller keeps `fd`. */
    gpureduce_status (*map_exported)(gr_backend *backend, int fd, uint64_t bytes,
                                     gr_device_memory *memory, gr_error *error);
    /* Zeroes device memory that no task is using. */
    gpureduce_status (*clear)(gr_backend *backend, void *address, uint64_t bytes, gr_error *error);
    /* These map device memory that a client has exported. The caller keeps `fd`. Either operation
     * may be NULL, if the back end has no such memory. */
    gpureduce_status (*import_fd)(gr_backend *backend, int fd, uint64_t bytes,
                                  gr_device_memory *memory, gr_error *error);
    gpureduce_status (*import_ipc)(gr_backend *backend, const void *handle,
                                   gr_device_memory *memory, gr_error *error);
    void (*release)(gr_backend *backend, const gr_device_memory *memory);

    /* The remaining operations run on the loop thread. They do not wait for the device, with two
     * exceptions that may wait for the running slices: growing or trimming the scratch memory, and
     * recovering from a launch that the driver has refused. */

    /* Builds a graph for a prepared chain, which one task at a time may then use. It sets `*graph`
     * to NULL if the chain would gain nothing, and is then not asked about that chain again. Both
     * operations are NULL in a back end that has no graphs. */
    gpureduce_status (*graph_new)(gr_backend *backend, const gr_job *steps, size_t count,
                                  uint32_t independent_steps, gr_chain_graph **graph,
                                  gr_error *error);
    void (*graph_free)(gr_backend *backend, gr_chain_graph *graph);

    /* Accepts a task, or the next slice of one. Returns false if there is no room for this task at
     * present, although other tasks may still fit. The scheduler submits refused tasks again,
     * before newer ones, whenever a slice ends or a task leaves the scratch queue. A task's errors
     * are reported through poll(). */
    bool (*submit)(gr_backend *backend, gr_task *task);
    /* Starts the tasks that submit() has accepted but not yet started. */
    void (*flush)(gr_backend *backend);
    /* Returns a task whose slice has ended, or NULL. It is cheap enough to call in a spin loop. */
    gr_task *(*poll)(gr_backend *backend);
    /* Releases what a cancelled task holds. The task is either between slices and not committed, or
     * waiting in the scratch queue. It is not returned by poll(). */
    void (*abandon)(gr_backend *backend, gr_task *task);
    /* Arranges for wake() to be called when a slice ends. The loop then polls once more, and sleeps
     * only if that returns NULL. Returns the longest that it may sleep, in milliseconds, or -1 for
     * no limit. */
    int (*prepare_to_sleep)(gr_backend *backend);
} gr_backend_ops;

struct gr_backend {
    const gr_backend_ops *ops;
    const char *name;
    char device[128];
    uint64_t device_bytes, scratch_limit;
    uint64_t exportable_granule;
    gr_backend_counters counters;
    /* Its status is GPUREDUCE_DEVICE_FAULT once the device has failed or hung. Tasks in flight then
     * never come back, their memory must stay mapped, and only a new process can recover. */
    gr_error failure;
};

/* A scratch block is released once no task of about its size has used it for this long. */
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
