/* libgpureduce: jobs for the daemon, from any local process. It links neither CUDA nor libuv.
 *
 * A function that can fail returns a gpureduce_status, and gpureduce_last_error() then names the
 * cause. One thread at a time may use a client and what was made from it. A client survives `fork`
 * and a restart of the daemon by reconnecting on its next use. docs/c-api.md is the manual.
 */
#ifndef GPUREDUCE_CLIENT_H
#define GPUREDUCE_CLIENT_H

#include <gpureduce/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpureduce_client gpureduce_client;
typedef struct gpureduce_prepared gpureduce_prepared;

/* Names a submitted request until gpureduce_wait() has returned its result. Never 0. */
typedef uint64_t gpureduce_ticket;

/* A timeout that never ends. */
#define GPUREDUCE_FOREVER (-1)

/* ---- Errors and rules; these need no daemon ---- */

/* The loaded library's "MAJOR.MINOR.PATCH". GPUREDUCE_VERSION is that of the headers. */
GPUREDUCE_API const char *gpureduce_version(void);

/* A status as a lower-case word, such as "bad_data". */
GPUREDUCE_API const char *gpureduce_status_name(gpureduce_status status);

/* Why this thread's last failing call failed. Valid until its next one. */
GPUREDUCE_API const char *gpureduce_last_error(void);

/* The bad value behind this thread's last GPUREDUCE_BAD_DATA. */
GPUREDUCE_API const gpureduce_fault *gpureduce_last_fault(void);

/* Sets the type and shape that the job's inputs give to `out`, leaving its memory alone. `groups`
 * is the number of output rows or bins where the inputs leave that open. */
GPUREDUCE_API gpureduce_status gpureduce_job_output(const gpureduce_job *job, uint64_t groups,
                                                    gpureduce_array *out);

/* ---- Connections ---- */

/* Bits of gpureduce_options.flags. Connections, jobs and gpureduce_put() share no bit, and each
 * refuses the flags of the others. */
enum {
    GPUREDUCE_NO_RINGS = 1 << 24,    /* keep every frame on the socket */
    GPUREDUCE_NO_SPIN = 1 << 25,     /* sleep at once when waiting */
    GPUREDUCE_NO_RECONNECT = 1 << 26 /* stay disconnected once the daemon is lost */
};

typedef struct gpureduce_options {
    uint32_t size; /* sizeof(gpureduce_options) */
    uint32_t flags;
    const char *socket; /* NULL: $GPUREDUCE_SOCKET, then the default paths */
    const char *label;  /* shown in the daemon's statistics; NULL: the program's name */
    /* For each blocking call but gpureduce_wait(), which takes its own. Here 0 is the default, and
     * waits forever as GPUREDUCE_FOREVER does. */
    int64_t timeout_ms;
} gpureduce_options;

/* `options` may be NULL. */
GPUREDUCE_API gpureduce_status gpureduce_connect(const gpureduce_options *options,
                                                 gpureduce_client **client);

/* Frees the client with all its buffers and prepared jobs. Named buffers stay in the daemon. */
GPUREDUCE_API void gpureduce_close(gpureduce_client *client);

/* The strings last until the next call on the client. */
typedef struct gpureduce_info {
    uint32_t size;  /* sizeof(gpureduce_info), set by the caller */
    uint32_t rings; /* 1 if this connection's frames travel on rings */
    uint64_t epoch; /* differs after every restart of the daemon */
    const char *socket;
    const char *version; /* the daemon's */
    const char *backend; /* "cuda" or "cpu" */
    const char *reason;  /* why that back end */
    const char *device;
    uint64_t device_bytes;
} gpureduce_info;

GPUREDUCE_API gpureduce_status gpureduce_get_info(gpureduce_client *client, gpureduce_info *info);

/* Calls `visit` with each of the daemon's counters. `labels` holds name, value, name, value, and
 * so on, then NULL. */
typedef void gpureduce_stat_fn(void *context, const char *name, const char *const *labels,
                               double value);
GPUREDUCE_API gpureduce_status gpureduce_stats(gpureduce_client *client, gpureduce_stat_fn *visit,
                                               void *context);

/* ---- Memory ----
 *
 * A job's arrays lie in buffers. An array with a `data` pointer into a host buffer needs no
 * `buffer`. An `out` of at most GPUREDUCE_MAX_INLINE bytes may point at any memory, unless the job
 * accumulates: it comes back with the reply. New memory is zeroed. */

typedef enum gpureduce_memory {
    GPUREDUCE_HOST = 0,  /* shared with the daemon and pinned */
    GPUREDUCE_DEVICE = 1 /* the daemon's; filled and read by jobs */
} gpureduce_memory;

GPUREDUCE_API gpureduce_status gpureduce_buffer_new(gpureduce_client *client,
                                                    gpureduce_memory memory, uint64_t bytes,
                                                    gpureduce_buffer **buffer);

/* A host buffer from the caller's memfd, sealed with F_SEAL_SHRINK. The caller keeps `fd`. */
GPUREDUCE_API gpureduce_status gpureduce_buffer_from_memfd(gpureduce_client *client, int fd,
                                                           gpureduce_buffer **buffer);

/* The caller's device memory, from cuMemExportToShareableHandle(). The caller keeps `fd`, and
 * finishes its own writes before it submits a job. */
GPUREDUCE_API gpureduce_status gpureduce_buffer_from_cuda_fd(gpureduce_client *client, int fd,
                                                             uint64_t bytes,
                                                             gpureduce_buffer **buffer);

/* The same from the 64 bytes of a cudaIpcMemHandle_t, if the operator allows them. */
GPUREDUCE_API gpureduce_status gpureduce_buffer_from_cuda_ipc(gpureduce_client *client,
                                                              const void *handle,
                                                              gpureduce_buffer **buffer);

/* NULL unless it is a host buffer. */
GPUREDUCE_API void *gpureduce_buffer_data(const gpureduce_buffer *buffer);
GPUREDUCE_API uint64_t gpureduce_buffer_size(const gpureduce_buffer *buffer);

/* Safe while jobs use the buffer: the daemon keeps the memory until they end. Takes NULL. */
GPUREDUCE_API void gpureduce_buffer_free(gpureduce_buffer *buffer);

/* An array in a new buffer of its own. In host memory, `data` points at its first element.
 * gpureduce_buffer_free(array->buffer) frees it. */
GPUREDUCE_API gpureduce_status gpureduce_array_new(gpureduce_client *client,
                                                   gpureduce_memory memory, gpureduce_dtype dtype,
                                                   uint64_t rows, uint64_t cols,
                                                   gpureduce_array *array);

/* Sorts `index` once, for use as the `index` of any number of jobs. `flags` may hold
 * GPUREDUCE_SKIP_INVALID. gpureduce_buffer_free(plan->buffer) frees it. */
GPUREDUCE_API gpureduce_status gpureduce_plan_new(gpureduce_client *client,
                                                  const gpureduce_array *index, uint64_t groups,
                                                  uint32_t flags, gpureduce_array *plan);

/* ---- Jobs ---- */

/* Runs a job and waits for it. After GPUREDUCE_TIMEOUT the job goes on and may still write to its
 * buffers: gpureduce_last_ticket() names it, to wait for or cancel. */
GPUREDUCE_API gpureduce_status gpureduce_call(gpureduce_client *client, const gpureduce_job *job);
GPUREDUCE_API gpureduce_ticket gpureduce_last_ticket(const gpureduce_client *client);

/* Starts a job. One client's jobs take effect as if run in the order submitted. */
GPUREDUCE_API gpureduce_status gpureduce_submit(gpureduce_client *client, const gpureduce_job *job,
                                                gpureduce_ticket *ticket);

/* Returns the job's result and ends the ticket; an inline `out` is written here and nowhere else.
 * After GPUREDUCE_TIMEOUT the ticket stays valid. Here a timeout of 0 only looks and never
 * blocks, unlike that of gpureduce_options; GPUREDUCE_FOREVER waits without limit. */
GPUREDUCE_API gpureduce_status gpureduce_wait(gpureduce_client *client, gpureduce_ticket ticket,
                                              int64_t timeout_ms);

/* Asks for the job to stop. Its wait then gives GPUREDUCE_CANCELLED, or its result if the request
 * came too late. */
GPUREDUCE_API gpureduce_status gpureduce_cancel(gpureduce_client *client, gpureduce_ticket ticket);

/* For event loops: when this descriptor is readable, call gpureduce_next() until it gives 0. The
 * number stays the same across reconnections. -1 on failure. */
GPUREDUCE_API int gpureduce_fd(gpureduce_client *client);

/* A ticket whose gpureduce_wait() will not block, or 0. Never blocks. */
GPUREDUCE_API gpureduce_ticket gpureduce_next(gpureduce_client *client);

/* Validates and captures a chain of 1 to GPUREDUCE_MAX_CHAIN jobs. Each run reads the arrays
 * afresh, and a job that fails stops the ones after it. Only the last `out` may be inline. */
GPUREDUCE_API gpureduce_status gpureduce_prepare(gpureduce_client *client,
                                                 const gpureduce_job *jobs, size_t count,
                                                 gpureduce_prepared **prepared);
GPUREDUCE_API gpureduce_status gpureduce_run(gpureduce_prepared *prepared);
GPUREDUCE_API gpureduce_status gpureduce_submit_run(gpureduce_prepared *prepared,
                                                    gpureduce_ticket *ticket);
GPUREDUCE_API void gpureduce_prepared_free(gpureduce_prepared *prepared);

/* ---- Named arrays ----
 *
 * A name belongs to a uid and lasts until it is removed or the daemon exits. "table" is the
 * caller's own, and "1000/table" is uid 1000's. */

/* Bits of gpureduce_put()'s `flags`. */
enum {
    GPUREDUCE_OTHERS_READ = 1 << 16,
    GPUREDUCE_OTHERS_WRITE = 1 << 17, /* implies reading */
    GPUREDUCE_IF_ABSENT = 1 << 18     /* give GPUREDUCE_EXISTS rather than replace */
};

/* Copies `source`, from any memory, to the device and gives it the name in one step. A source
 * with neither `data` nor `buffer` gives zeros. A plan is named as it is, without a copy. */
GPUREDUCE_API gpureduce_status gpureduce_put(gpureduce_client *client, const char *name,
                                             const gpureduce_array *source, uint32_t flags);

/* Gives the named array. Each job resolves the name anew, so it sees a replacement of the same
 * type and shape. After any other, jobs give GPUREDUCE_STALE until it is opened again.
 * gpureduce_buffer_free(array->buffer) frees the handle alone. */
GPUREDUCE_API gpureduce_status gpureduce_open(gpureduce_client *client, const char *name,
                                              gpureduce_array *array);

/* Copies `source` to any memory. With GPUREDUCE_RESET in `flags`, zeroes it in the same step. */
GPUREDUCE_API gpureduce_status gpureduce_get(gpureduce_client *client,
                                             const gpureduce_array *source, void *destination,
                                             uint32_t flags);

GPUREDUCE_API gpureduce_status gpureduce_remove(gpureduce_client *client, const char *name);

typedef struct gpureduce_entry {
    uint32_t size;    /* of this struct, as the library knows it */
    uint32_t flags;   /* GPUREDUCE_OTHERS_READ, GPUREDUCE_OTHERS_WRITE */
    const char *name; /* as gpureduce_open() takes it from this caller */
    uint32_t uid;
    gpureduce_dtype dtype;
    uint64_t rows;
    uint64_t cols;
    uint64_t bytes;
} gpureduce_entry;

/* Calls `visit` with each name that the caller may read. */
typedef void gpureduce_entry_fn(void *context, const gpureduce_entry *entry);
GPUREDUCE_API gpureduce_status gpureduce_list(gpureduce_client *client, gpureduce_entry_fn *visit,
                                              void *context);

#ifdef __cplusplus
}
#endif

#endif
