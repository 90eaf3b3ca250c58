/* The CPU back end's entry points. It classifies tasks as small or large, finds scratch memory for
 * the large ones, and passes both kinds to the thread pool. Its "device memory" is the heap, or a
 * memfd where it must be exportable. */
#include "proto/transport/spin.h"
#include "server/backend/cpu/thread_pool.h"
#include "server/backend/host_memory.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    /* A small task touches at most this many elements: about 50 us of sums, or 3 ms of softmax. */
    SMALL_WORK = 1 << 18,
    /* The size of the "device" is the host's memory divided by this. The default quotas then keep
     * pinned memory, device buffers and scratch together under nine tenths of the host's. */
    DEVICE_FRACTION = 10,
    /* A loop that never sleeps still looks for idle scratch memory this often. */
    POLLS_BETWEEN_RELEASES = 8192
};

typedef struct cpu_backend {
    gr_backend base;
    gr_thread_pool *threads;
    gr_scratch_queue queue;
    gr_host_pool pool;
    gr_task_queue gathered, ended;
    uint64_t host_bytes;
    /* Large tasks share the threads equally, so a connection with many would get most of them. It
     * may start only enough to keep every thread busy. */
    unsigned max_large_in_flow;
    unsigned polls;
} cpu_backend;

static cpu_backend *cpu_of(gr_backend *backend)
{
    return (cpu_backend *)backend;
}

static int64_t now_ms(void)
{
    return gr_now() / 1000000;
}

static void discard_evicted(cpu_backend *cpu)
{
    if (cpu->pool.evicted)
        gr_thread_pool_discard(cpu->threads, cpu->pool.evicted);
    cpu->pool.evicted = NULL;
}

static int release_idle_scratch(cpu_backend *cpu)
{
    int due_ms = gr_host_pool_evict_idle(&cpu->pool, now_ms());
    discard_evicted(cpu);
    return due_ms;
}

static void cpu_destroy(gr_backend *backend)
{
    cpu_backend *cpu = cpu_of(backend);
    gr_thread_pool_free(cpu->threads);
    gr_host_blocks_free(cpu->pool.spare);
    free(cpu);
}

static gpureduce_status cpu_pin(gr_backend *backend, void *piece, size_t bytes, gr_error *error)
{
    (void)backend, (void)piece, (void)bytes, (void)error;
    return GPUREDUCE_OK;
}

static void cpu_unpin(gr_backend *backend, void *piece)
{
    (void)backend, (void)piece;
}

static gpureduce_status no_room(uint64_t bytes, gr_error *error)
{
    return gr_fail(error, GPUREDUCE_NO_MEMORY,
                   "there is no memory for a buffer of %" PRIu64 " bytes", bytes);
}

static gpureduce_status cpu_map_exported(gr_backend *backend, int fd, uint64_t bytes,
                                         gr_device_memory *memory, gr_error *error)
{
    (void)backend;
    void *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (address == MAP_FAILED)
        return no_room(bytes, error);
    *memory = (gr_device_memory){address, bytes, GR_DEVICE_EXPORTABLE};
    return GPUREDUCE_OK;
}

static gpureduce_status cpu_allocate_exported(gr_backend *backend, uint64_t bytes,
                                              gr_device_memory *memory, int *fd, gr_error *error)
{
    *fd = bytes <= cpu_of(backend)->host_bytes ? memfd_create("gpureduce-table", MFD_CLOEXEC) : -1;
    if (*fd < 0)
        return no_room(bytes, error);
    gpureduce_status status = ftruncate(*fd, (off_t)bytes) == 0
                                  ? cpu_map_exported(backend, *fd, bytes, memory, error)
                                  : no_room(bytes, error);
    if (status != GPUREDUCE_OK)
        close(*fd);
    return status;
}

static gpureduce_status cpu_allocate(gr_backend *backend, gr_device_kind kind, uint64_t bytes,
                                     gr_device_memory *memory, gr_error *error)
{
    if (kind == GR_DEVICE_EXPORTABLE) {
        int fd = -1;
        TRY(cpu_allocate_exported(backend, bytes, memory, &fd, error));
        close(fd); /* the mapping keeps the pages */
        return GPUREDUCE_OK;
    }
    void *address = bytes <= cpu_of(backend)->host_bytes ? calloc(bytes ? bytes : 1, 1) : NULL;
    if (!address)
        return no_room(bytes, error);
    *memory = (gr_device_memory){address, bytes, kind};
    return GPUREDUCE_OK;
}

static gpureduce_status cpu_clear(gr_backend *backend, void *address, uint64_t bytes,
                                  gr_error *error)
{
    (void)backend, (void)error;
    memset(address, 0, bytes);
    return GPUREDUCE_OK;
}

static void cpu_release(gr_backend *backend, const gr_device_memory *memory)
{
    (void)backend;
    if (memory->kind == GR_DEVICE_EXPORTABLE)
        munmap(memory->address, memory->bytes);
    else
        free(memory->address);
}

static void measure(gr_task *task)
{
    task->demand = (gr_demand){0};
    for (size_t step = 0; step < task->step_count; step++) {
        const gpureduce_job *job = &task->steps[step].fields;
        gr_cpu_run run;
        gr_demand_add(&task->demand, step, gr_job_elements_touched(job),
                      gr_cpu_compile(&run, gr_cpu_simd(), job, NULL, 0));
    }
    task->measured = true;
}

/* Returns false if a large task has to wait, for scratch memory or for its connection's other large
 * tasks. Otherwise the task has either its memory or an error. */
static bool admit_large(cpu_backend *cpu, gr_task *task)
{
    uint64_t bytes = task->demand.scratch_bytes;
    gr_host_block *scratch = NULL;
    /* Others may be waiting behind a task in the scratch queue, so that one is not held back. */
    if (task->flow->large >= cpu->max_large_in_flow && !gr_scratch_is_waiting(&task->scratch))
        return false;
    if (bytes <= cpu->pool.limit) {
        /* Small tasks use their thread's own memory, so every task in the queue is a long one. */
        if (!gr_scratch_may_allocate(&cpu->queue, &task->scratch, bytes, true))
            return false;
        if (gr_host_pool_has_room(&cpu->pool, bytes))
            scratch = gr_host_pool_take(&cpu->pool, bytes);
        else if (gr_scratch_wait_for_room(&cpu->queue, &task->scratch, bytes))
            return false;
    }
    discard_evicted(cpu);
    if (scratch) {
        gr_scratch_hold(&cpu->queue, &task->scratch, scratch->capacity);
        gr_thread_pool_prepare(task, scratch);
        task->flow->large++;
        return true;
    }
    gr_scratch_release(&cpu->queue, &task->scratch);
    task->finished = true;
    task->failed_step = task->demand.largest_scratch_step;
    if (bytes > cpu->base.scratch_limit)
        gr_fail_scratch_limit(&task->error, &cpu->base, bytes);
    else
        gr_error_set(&task->error, GPUREDUCE_NO_MEMORY,
                     "the job needs %" PRIu64 " bytes of scratch memory, but memory has run out",
                     bytes);
    return true;
}

static bool cpu_submit(gr_backend *backend, gr_task *task)
{
    cpu_backend *cpu = cpu_of(backend);
    if (!task->measured)
        measure(task);
    bool small = task->demand.cost <= SMALL_WORK && task->demand.scratch_bytes <= GR_SMALL_SCRATCH;
    if (!small && !task->state && !admit_large(cpu, task))
        return false;
    gr_task_push(&cpu->gathered, task);
    return true;
}

static void cpu_flush(gr_backend *backend)
{
    cpu_backend *cpu = cpu_of(backend);
    if (cpu->gathered.first)
        gr_thread_pool_start(cpu->threads, &cpu->gathered);
}

/* Takes back a task's scratch memory, or its place in the queue for some. */
static void release_scratch(gr_backend *backend, gr_task *task)
{
    cpu_backend *cpu = cpu_of(backend);
    gr_scratch_release(&cpu->queue, &task->scratch);
    if (!task->state)
        return;
    gr_host_pool_give_back(&cpu->pool, task->state, now_ms());
    /* Evict now: if the next task borrowed an overdue block at once, it would never be released. */
    release_idle_scratch(cpu);
    task->state = NULL;
    task->flow->large--;
}

static gr_task *cpu_poll(gr_backend *backend)
{
    cpu_backend *cpu = cpu_of(backend);
    if (++cpu->polls % POLLS_BETWEEN_RELEASES == 0)
        release_idle_scratch(cpu);
    if (!cpu->ended.first)
        cpu->ended = gr_thread_pool_collect(cpu->threads);
    gr_task *task = gr_task_pop(&cpu->ended);
    if (task && task->finished && task->state)
        release_scratch(backend, task);
    return task;
}

static int cpu_prepare_to_sleep(gr_backend *backend)
{
    cpu_backend *cpu = cpu_of(backend);
    gr_thread_pool_request_wake(cpu->threads);
    return release_idle_scratch(cpu);
}

static const gr_backend_ops cpu_ops = {.destroy = cpu_destroy,
                                       .pin = cpu_pin,
                                       .unpin = cpu_unpin,
                                       .allocate = cpu_allocate,
                                       .allocate_exported = cpu_allocate_exported,
                                       .map_exported = cpu_map_exported,
                                       .clear = cpu_clear,
                                       .release = cpu_release,
                                       .submit = cpu_submit,
                                       .flush = cpu_flush,
                                       .poll = cpu_poll,
                                       .abandon = release_scratch,
                                       .prepare_to_sleep = cpu_prepare_to_sleep};

static unsigned usable_cores(void)
{
    cpu_set_t cores;
    long count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (unsigned)count : 1;
}

gpureduce_status gr_cpu_backend_new(const gr_backend_config *config, gr_backend **backend,
                                    gr_error *error)
{
    cpu_backend *cpu = calloc(1, sizeof *cpu);
    if (!cpu)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for the CPU back end");
    gr_backend_config resolved = *config;
    if (!resolved.threads)
        resolved.threads = usable_cores();
    gpureduce_status status = gr_thread_pool_new(&resolved, &cpu->threads, error);
    if (status != GPUREDUCE_OK) {
        free(cpu);
        return status;
    }

    cpu->max_large_in_flow = resolved.threads + 1;
    cpu->host_bytes = gr_host_bytes();
    gr_backend_set_sizes(&cpu->base, config, cpu->host_bytes / DEVICE_FRACTION);
    gr_scratch_queue_init(&cpu->queue);
    cpu->pool = (gr_host_pool){.limit = MIN(cpu->base.scratch_limit, cpu->host_bytes),
                               .header_size = sizeof(gr_progress),
                               .counters = &cpu->base.counters};
    cpu->base.ops = &cpu_ops;
    cpu->base.name = "cpu";
    cpu->base.exportable_granule = (uint64_t)sysconf(_SC_PAGESIZE);
    snprintf(cpu->base.device, sizeof cpu->base.device, "CPU, %u thread%s", resolved.threads,
             resolved.threads == 1 ? "" : "s");
    *backend = &cpu->base;
    return GPUREDUCE_OK;
}
