/* libgpureduce: the client library, with which any local process sends jobs to the daemon. It links
 * neither CUDA nor libuv. docs/c-api.md is its manual.
 *
 * A function that can fail returns a gpureduce_status, and gpureduce_last_error() then describes
 * the cause. Only one thread at a time may use a client and the buffers and prepared jobs made from
 * it. A client survives fork() and a restart of the daemon: it reconnects on its next use. */
#ifndef GPUREDUCE_CLIENT_H
#define GPUREDUCE_CLIENT_H

#include <gpureduce/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpureduce_client gpureduce_client;
typedef struct gpureduce_prepared gpureduce_prepared;

/* Identifies a submitted job until gpureduce_wait() has returned its result. It is never 0. */
typedef uint64_t gpureduce_ticket;

/* A timeout that never expires. */
#define GPUREDUCE_FOREVER (-1)

/* ---- Errors and shape rules, which need no daemon ---- */

/* Returns the version of the loaded library as "MAJOR.MINOR.PATCH". GPUREDUCE_VERSION is the
 * version of the headers. */
GPUREDUCE_API const char *gpureduce_version(void);

/* Returns the name of a status as a lower-case word, such as "bad_data". */
GPUREDUCE_API const char *gpureduce_status_name(gpureduce_status status);

/* Describes the last failure on the calling thread. The text is valid until the next failure
 * there. */
GPUREDUCE_API const char *gpureduce_last_error(void);

/* Describes the value that caused the last GPUREDUCE_BAD_DATA on the calling thread. */
GPUREDUCE_API const gpureduce_fault *gpureduce_last_fault(void);

/* Checks the job's inputs, and sets the type and shape of `out` to those of the result. The fields
 * that locate its memory are left as they are. `groups` is the number of output rows or bins, for
 * operations whose inputs do not determine it. */
GPUREDUCE_API gpureduce_status gpureduce_job_output(const gpureduce_job *job, uint64_t groups,
                                                    gpureduce_array *out);

/* ---- Connections ---- */

/* Bits of gpureduce_options.flags. The flags of connections, of jobs and of gpureduce_put() use
 * different bits, so a flag that is passed in the wrong place is refused. */
enum {
    GPUREDUCE_NO_RINGS = 1 << 24,    /* Use the socket alone, with no shared-memory rings. */
    GPUREDUCE_NO_SPIN = 1 << 25,     /* Sleep at once when waiting, rather than spin first. */
    GPUREDUCE_NO_RECONNECT = 1 << 26 /* Stay disconnected once the daemon is lost. */
};

typedef struct gpureduce_options {
    uint32_t size; /* Set this to sizeof(gpureduce_options). */
    uint32_t flags;
    const char *socket; /* If NULL, $GPUREDUCE_SOCKET is used, or else the default paths. */
    const char *label;  /* Shown in the daemon's statistics. If NULL, the program's name is. */
    /* The timeout of every blocking function except gpureduce_wait(), which takes its own. The
     * default, 0, waits without limit, as GPUREDUCE_FOREVER does. */
    int64_t timeout_ms;
} gpureduce_options;

/* Connects to the daemon and makes a client. `options` may be NULL, which selects the defaults. */
GPUREDUCE_API gpureduce_status gpureduce_connect(const gpureduce_options *options,
                                                 gpureduce_client **client);

/* Waits in the library's place, as poll() does for one descriptor, and may return early. `fd` is -1
 * for a plain pause, and during a long copy, where the timeout is 0. It must not use the client.
 * If it returns anything but 0, the function in progress ends as if its timeout had passed. */
typedef int gpureduce_poll_fn(void *context, int fd, short events, int64_t timeout_ms);

/* Does the same as gpureduce_connect(), but the client calls `poll` whenever it would sleep. With
 * that, a language's runtime can handle signals or run other coroutines during any function. */
GPUREDUCE_API gpureduce_status gpureduce_connect_with(const gpureduce_options *options,
                                                      gpureduce_poll_fn *poll, void *context,
                                                      gpureduce_client **client);

/* Frees the client with all its buffers and prepared jobs. Named arrays stay in the daemon. */
GPUREDUCE_API void gpureduce_close(gpureduce_client *client);

/* Describes a connection and its daemon. The strings are valid until the client is next used. */
typedef struct gpureduce_info {
    uint32_t size;  /* The caller sets this to sizeof(gpureduce_info). */
    uint32_t rings; /* 1 if this connection's messages travel on shared-memory rings. */
    uint64_t epoch; /* Changes whenever the daemon restarts. */
    const char *socket;
    const char *version; /* The daemon's version. */
    const char *backend; /* Either "cuda" or "cpu". */
    const char *reason;  /* Why the daemon chose that back end. */
    const char *device;
    uint64_t device_bytes;
    uint64_t pinned_limit; /* The most bytes of host buffers that this connection may have. */
} gpureduce_info;

GPUREDUCE_API gpureduce_status gpureduce_get_info(gpureduce_client *client, gpureduce_info *info);

/* gpureduce_stats() calls `visit` with each of the daemon's counters. `labels` alternates the names
 * and the values of the counter's labels, and ends with NULL. */
typedef void gpureduce_stat_fn(void *context, const char *name, const char *const *labels,
                               double value);
GPUREDUCE_API gpureduce_status gpureduce_stats(gpureduce_client *client, gpureduce_stat_fn *visit,
                                               void *context);

/* ---- Memory ----
 *
 * The arrays of a job lie in buffers, which are memory that the daemon can reach. An array whose
 * `data` points into a host buffer need not set `buffer`. New buffers are filled with zeros.
 *
 * The one exception is an inline result. An `out` of at most GPUREDUCE_MAX_INLINE bytes may point
 * at any memory, because it can come back inside the reply. A job that keeps part of what `out`
 * holds, as one that accumulates or sets rows does, cannot use this. */

typedef enum gpureduce_memory {
    GPUREDUCE_HOST = 0,   /* Pinned host memory that is shared with the daemon. */
    GPUREDUCE_DEVICE = 1, /* The daemon's device memory, which only jobs read and write. */
    /* The same, but gpureduce_publish() needs no copy to make it a persistent name. */
    GPUREDUCE_LASTING = GPUREDUCE_DEVICE | 2
} gpureduce_memory;

GPUREDUCE_API gpureduce_status gpureduce_buffer_new(gpureduce_client *client,
                                                    gpureduce_memory memory, uint64_t bytes,
                                                    gpureduce_buffer **buffer);

/* Makes a host buffer from the caller's memfd, which must be sealed with F_SEAL_SHRINK. The caller
 * still owns `fd`. */
GPUREDUCE_API gpureduce_status gpureduce_buffer_from_memfd(gpureduce_client *client, int fd,
                                                           gpureduce_buffer **buffer);

/* Makes a buffer from the caller's device memory, given a descriptor from
 * cuMemExportToShareableHandle(). The caller still owns `fd`, and must let its own writes to the
 * memory finish before it submits a job. */
GPUREDUCE_API gpureduce_status gpureduce_buffer_from_cuda_fd(gpureduce_client *client, int fd,
                                                             uint64_t bytes,
                                                             gpureduce_buffer **buffer);

/* Makes a buffer from the caller's device memory, given the 64 bytes of a cudaIpcMemHandle_t. The
 * daemon's configuration must allow such handles. */
GPUREDUCE_API gpureduce_status gpureduce_buffer_from_cuda_ipc(gpureduce_client *client,
                                                              const void *handle,
                                                              gpureduce_buffer **buffer);

/* Returns the address of a host buffer, or NULL for any other kind of buffer. */
GPUREDUCE_API void *gpureduce_buffer_data(const gpureduce_buffer *buffer);
GPUREDUCE_API uint64_t gpureduce_buffer_size(const gpureduce_buffer *buffer);

/* Lets a host buffer's memory outlive the buffer and its client. Once either has been freed, the
 * caller must munmap() it. The mapping has the buffer's size, or one byte if that is 0. */
GPUREDUCE_API void gpureduce_buffer_keep_mapping(gpureduce_buffer *buffer);

/* Lets this client's jobs and plans, but not its prepared chains, take arrays in ordinary memory.
 * An input is copied before the function that sends the job returns, and an output is written by
 * the function that returns its result. The client then keeps up to 64 MiB of pinned memory. */
GPUREDUCE_API void gpureduce_allow_staging(gpureduce_client *client);

/* Frees a buffer, which may be NULL. This is safe while jobs use the buffer, because the daemon
 * keeps the memory until they end. */
GPUREDUCE_API void gpureduce_buffer_free(gpureduce_buffer *buffer);

/* Makes an array in a new buffer of its own. If that is host memory, `data` points at the first
 * element. Free the array with gpureduce_buffer_free(array->buffer). */
GPUREDUCE_API gpureduce_status gpureduce_array_new(gpureduce_client *client,
                                                   gpureduce_memory memory, gpureduce_dtype dtype,
                                                   uint64_t rows, uint64_t cols,
                                                   gpureduce_array *array);

/* Makes a plan: a sorted form of `index` that any number of jobs can use as their `index`. `flags`
 * may hold GPUREDUCE_SKIP_INVALID. Free the plan with gpureduce_buffer_free(plan->buffer). */
GPUREDUCE_API gpureduce_status gpureduce_plan_new(gpureduce_client *client,
                                                  const gpureduce_array *index, uint64_t groups,
                                                  uint32_t flags, gpureduce_array *plan);

/* ---- Jobs ---- */

/* Runs a job and waits for it. After GPUREDUCE_TIMEOUT the job keeps running, and may still write
 * to its buffers. gpureduce_last_ticket() then returns its ticket, to wait for or to cancel. */
GPUREDUCE_API gpureduce_status gpureduce_call(gpureduce_client *client, const gpureduce_job *job);
GPUREDUCE_API gpureduce_ticket gpureduce_last_ticket(const gpureduce_client *client);

/* Starts a job without waiting for it. The jobs of one client take effect as if they ran in the
 * order in which they were submitted. */
GPUREDUCE_API gpureduce_status gpureduce_submit(gpureduce_client *client, const gpureduce_job *job,
                                                gpureduce_ticket *ticket);

/* Waits for a job, returns its status, and invalidates the ticket. An inline `out` is written by
 * this function and by no other. After GPUREDUCE_TIMEOUT the ticket stays valid. A timeout of 0
 * polls without blocking, unlike that of gpureduce_options; GPUREDUCE_FOREVER waits without
 * limit. */
GPUREDUCE_API gpureduce_status gpureduce_wait(gpureduce_client *client, gpureduce_ticket ticket,
                                              int64_t timeout_ms);

/* Asks the daemon to cancel a job. gpureduce_wait() then returns GPUREDUCE_CANCELLED, or the job's
 * own result if the cancellation came too late. */
GPUREDUCE_API gpureduce_status gpureduce_cancel(gpureduce_client *client, gpureduce_ticket ticket);

/* Invalidates a ticket without waiting. The job goes on, but it writes to no ordinary memory. */
GPUREDUCE_API void gpureduce_abandon(gpureduce_client *client, gpureduce_ticket ticket);

/* Returns a descriptor for an event loop to poll, or -1 on failure. When it is readable, call
 * gpureduce_next() until that returns 0. The descriptor stays the same across reconnections. */
GPUREDUCE_API int gpureduce_fd(gpureduce_client *client);

/* Returns a ticket for which gpureduce_wait() will not block, or 0 if there is none. It never
 * blocks. */
GPUREDUCE_API gpureduce_ticket gpureduce_next(gpureduce_client *client);

/* Validates a chain of 1 to GPUREDUCE_MAX_CHAIN jobs once, so that it can be run many times. Each
 * run reads the arrays as they are at that time, and a job that fails stops the jobs after it. Only
 * the last job's `out` may be inline. */
GPUREDUCE_API gpureduce_status gpureduce_prepare(gpureduce_client *client,
                                                 const gpureduce_job *jobs, size_t count,
                                                 gpureduce_prepared **prepared);
GPUREDUCE_API gpureduce_status gpureduce_run(gpureduce_prepared *prepared);
GPUREDUCE_API gpureduce_status gpureduce_submit_run(gpureduce_prepared *prepared,
                                                    gpureduce_ticket *ticket);
GPUREDUCE_API void gpureduce_prepared_free(gpureduce_prepared *prepared);

/* ---- Named arrays ----
 *
 * A name belongs to a user, and lasts until it is removed or, unless it is persistent, until the
 * daemon exits. The name "table" refers to the caller's own array, and "1000/table" to that of the
 * user with uid 1000. */

/* Copies `source`, which may lie in any memory, to the device, and then gives the copy its name
 * atomically. A source with neither `data` nor `buffer` makes an array of zeros. A plan is not
 * copied: the name refers to the plan itself. */
GPUREDUCE_API gpureduce_status gpureduce_put(gpureduce_client *client, const char *name,
                                             const gpureduce_array *source, uint32_t flags);

/* Gives a name to `array` itself, without the copy that gpureduce_put() makes. The array must start
 * a buffer that was made with GPUREDUCE_DEVICE, which the caller must still free. A persistent name
 * gets a copy after all, unless the buffer is GPUREDUCE_LASTING and has had no such name before. */
GPUREDUCE_API gpureduce_status gpureduce_publish(gpureduce_client *client, const char *name,
                                                 const gpureduce_array *array, uint32_t flags);

/* The memory for an array that is to be published with these flags. */
static inline gpureduce_memory gpureduce_memory_for_name(gpureduce_dtype dtype, uint32_t flags)
{
    int is_table = dtype == GPUREDUCE_INT8 || dtype == GPUREDUCE_INT4;
    return (flags & GPUREDUCE_PERSIST) || (is_table && !(flags & GPUREDUCE_NO_PERSIST))
               ? GPUREDUCE_LASTING
               : GPUREDUCE_DEVICE;
}

/* Opens a named array. Each job looks the name up again, so it sees a replacement that has the same
 * type and shape. After any other replacement, jobs return GPUREDUCE_STALE until the array is
 * opened again. gpureduce_buffer_free(array->buffer) frees the handle and leaves the array. */
GPUREDUCE_API gpureduce_status gpureduce_open(gpureduce_client *client, const char *name,
                                              gpureduce_array *array);

/* Copies `source` to `destination`, which may be any memory. With GPUREDUCE_RESET in `flags`, the
 * source is zeroed in the same atomic step. */
GPUREDUCE_API gpureduce_status gpureduce_get(gpureduce_client *client,
                                             const gpureduce_array *source, void *destination,
                                             uint32_t flags);

/* Does the same as gpureduce_get() with GPUREDUCE_RESET, but leaves `fill` in every element of the
 * source. An accumulator of minima needs INFINITY, which for integers means the largest value. */
GPUREDUCE_API gpureduce_status gpureduce_get_and_fill(gpureduce_client *client,
                                                      const gpureduce_array *source,
                                                      void *destination, double fill);

GPUREDUCE_API gpureduce_status gpureduce_remove(gpureduce_client *client, const char *name);

/* Returns once a persistent name of the caller is on the disk as it is now. NULL saves all. */
GPUREDUCE_API gpureduce_status gpureduce_save(gpureduce_client *client, const char *name);

/* Replaces a persistent name of the caller with its latest snapshot, or if that is damaged, with
 * the one before it. */
GPUREDUCE_API gpureduce_status gpureduce_restore(gpureduce_client *client, const char *name);

/* gpureduce_list() calls `visit` with each named array that the caller may read. */
typedef void gpureduce_entry_fn(void *context, const gpureduce_entry *entry);
GPUREDUCE_API gpureduce_status gpureduce_list(gpureduce_client *client, gpureduce_entry_fn *visit,
                                              void *context);

/* These are gpureduce_remove() and gpureduce_list() with flags. With GPUREDUCE_ALL_USERS, root and
 * the user that runs the daemon reach the names of every user, though they still cannot read the
 * arrays. Any other caller then gets GPUREDUCE_DENIED. */
GPUREDUCE_API gpureduce_status gpureduce_remove_with(gpureduce_client *client, const char *name,
                                                     uint32_t flags);
GPUREDUCE_API gpureduce_status gpureduce_list_with(gpureduce_client *client,
                                                   gpureduce_entry_fn *visit, void *context,
                                                   uint32_t flags);

/* ---- Tables ----
 *
 * A table is a name whose rows are found by number or by key. The jobs GPUREDUCE_SET and
 * GPUREDUCE_ADD write its rows, and GPUREDUCE_LOOKUP reads them. */

typedef struct gpureduce_table_options {
    uint32_t size;         /* Set this to sizeof(gpureduce_table_options). */
    uint32_t flags;        /* GPUREDUCE_KEYED, and the flags of gpureduce_put(). */
    gpureduce_dtype dtype; /* GPUREDUCE_F32, _F16, _BF16, _INT8 or _INT4. */
    uint32_t width;        /* The values in a row: 1 to 65,536, and even for GPUREDUCE_INT4. */
    /* A keyed table starts empty, with room for this many keys. Any other has this many rows, which
     * start as zeros. */
    uint64_t rows;
    /* The most keys that a keyed table may have, or 0 for no limit. One that others may write needs
     * a limit. */
    uint64_t max_rows;
} gpureduce_table_options;

/* Makes a table, which replaces whatever had its name, and opens it as gpureduce_open() does. */
GPUREDUCE_API gpureduce_status gpureduce_table_new(gpureduce_client *client, const char *name,
                                                   const gpureduce_table_options *options,
                                                   gpureduce_array *table);

/* These describe the name that a buffer was opened from, as it was then. The flags may hold
 * GPUREDUCE_TABLE, _KEYED and _PERSIST. Both return 0 for a buffer that is no name. */
GPUREDUCE_API uint32_t gpureduce_buffer_flags(const gpureduce_buffer *buffer);
GPUREDUCE_API uint64_t gpureduce_buffer_max_rows(const gpureduce_buffer *buffer);

#ifdef __cplusplus
}
#endif

#endif
