#include "tests/fuzz/stepper.h"

#include "kernels/cpu/compile.h"
#include "tests/fuzz/target.h"
#include "tests/support/fields.h"

/* These limits are small, so that the scheduler meets refusals and no input takes long. */
enum { MAX_TASKS = 4, MAX_COST = 1 << 18, SCRATCH_BYTES = 1 << 17 };

typedef struct progress {
    size_t step;
    gr_cpu_run run;
    _Alignas(max_align_t) char scratch[SCRATCH_BYTES];
} progress;

typedef struct stepper {
    gr_backend base;
    gr_task *tasks[MAX_TASKS];
    bool ended[MAX_TASKS];
    _Atomic long held; /* pinned pieces, buffers and graphs that are not yet released */
} stepper;

static stepper *stepper_of(gr_backend *backend)
{
    return (stepper *)backend;
}

static void destroy(gr_backend *backend)
{
    GR_EXPECT(stepper_of(backend)->held == 0);
    free(backend);
}

static gpureduce_status pin(gr_backend *backend, void *piece, size_t bytes, gr_error *error)
{
    (void)error;
    GR_EXPECT(piece && bytes > 0 && bytes <= GR_PIN_PIECE);
    stepper_of(backend)->held++;
    return GPUREDUCE_OK;
}

static void unpin(gr_backend *backend, void *piece)
{
    GR_EXPECT(piece && stepper_of(backend)->held-- > 0);
}

static gpureduce_status allocate(gr_backend *backend, gr_device_kind kind, uint64_t bytes,
                                 gr_device_memory *memory, gr_error *error)
{
    (void)error;
    GR_EXPECT(bytes <= backend->device_bytes);
    *memory = (gr_device_memory){calloc(bytes ? bytes : 1, 1), bytes, kind};
    stepper_of(backend)->held++;
    return GPUREDUCE_OK;
}

static void release(gr_backend *backend, const gr_device_memory *memory)
{
    unpin(backend, memory->address);
    free(memory->address);
}

/* A graph here is a copy of its steps, so that the use of a stale one can be detected. */
static gpureduce_status graph_new(gr_backend *backend, const gr_job *steps, size_t count,
                                  uint32_t independent_steps, gr_chain_graph **made,
                                  gr_error *error)
{
    (void)independent_steps, (void)error;
    void *copy = malloc(count * sizeof *steps);
    GR_EXPECT(copy);
    *made = memcpy(copy, steps, count * sizeof *steps);
    stepper_of(backend)->held++;
    return GPUREDUCE_OK;
}

static void graph_free(gr_backend *backend, gr_chain_graph *made)
{
    unpin(backend, made);
    free(made);
}

/* A keyed table's anchor stands for the whole table. */
static uint64_t extent(const gpureduce_array *array)
{
    return gr_array_is_keyed(array) ? sizeof(gr_keyed_block *) : gr_array_bytes(array);
}

static bool overlap(const gpureduce_array *a, const gpureduce_array *b)
{
    return extent(a) && extent(b) && (uintptr_t)a->data < (uintptr_t)b->data + extent(b) &&
           (uintptr_t)b->data < (uintptr_t)a->data + extent(a);
}

static void expect_apart(const gpureduce_array *written, const gpureduce_job *job)
{
    GR_EACH_FIELD (field, gr_fields_present(job))
        GR_EXPECT(!overlap(written, gr_field_array(job, field)));
    for (size_t i = 0; i < job->table_count; i++)
        GR_EXPECT(!overlap(written, &job->tables[i]));
}

static void expect_no_writes_into(const gr_task *writer, const gr_task *other)
{
    for (const gr_job *a = writer->steps; a < writer->steps + writer->step_count; a++)
        for (const gr_job *b = other->steps; b < other->steps + other->step_count; b++)
            GR_EACH_FIELD (written, gr_fields_written(&a->fields))
                expect_apart(gr_field_array(&a->fields, written), &b->fields);
}

static bool submit(gr_backend *backend, gr_task *task)
{
    gr_task **tasks = stepper_of(backend)->tasks;
    gr_task **vacancy = NULL;
    for (size_t i = 0; i < MAX_TASKS; i++) {
        if (!tasks[i]) {
            vacancy = &tasks[i];
            continue;
        }
        expect_no_writes_into(task, tasks[i]);
        expect_no_writes_into(tasks[i], task);
    }
    if (vacancy)
        *vacancy = task;
    return vacancy != NULL;
}

/* A job must be one that a client could have sent, but for the daemon's marks on keyed tables. */
static void expect_valid(gpureduce_job job)
{
    gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    gr_error error;
    GR_EACH_FIELD (field, gr_fields_present(&job))
        gr_field_array(&job, field)->reserved = 0;
    for (size_t i = 0; i < job.table_count; i++) {
        tables[i] = job.tables[i];
        tables[i].reserved = 0;
    }
    job.tables = tables;
    GR_EXPECT(job.operation == GPUREDUCE_GROW || gr_job_check(&job, &error) == GPUREDUCE_OK);
}

static void plan_step(gr_task *task, size_t step)
{
    progress *own = task->state;
    const gpureduce_job *job = &task->steps[step].fields;
    expect_valid(*job);
    if (task->graph)
        GR_EACH_FIELD (field, gr_fields_present(job))
            GR_EXPECT(gr_field_array(&((const gr_job *)task->graph)[step].fields, field)->data ==
                      gr_field_array(job, field)->data);
    own->step = task->failed_step = step;
    if (gr_job_elements_touched(job) > MAX_COST ||
        gr_cpu_compile(&own->run, gr_cpu_simd(), job, own->scratch, SCRATCH_BYTES) >
            SCRATCH_BYTES) {
        gr_error_set(&task->error, GPUREDUCE_NO_MEMORY, "the job is too large to fuzz");
        task->finished = true;
    }
}

static void run_slice(gr_task *task)
{
    if (!task->state) {
        task->state = malloc(sizeof(progress));
        GR_EXPECT(task->state);
        plan_step(task, 0);
        return;
    }
    progress *own = task->state;
    gr_cpu_part part;
    if (gr_cpu_begin_part(&own->run, &part)) {
        gr_cpu_run_part(&own->run, &part);
        gr_cpu_end_part(&own->run, &part);
        task->committed |= own->run.committed;
    } else if (own->run.fault.code) {
        task->fault = own->run.fault;
        task->finished = gr_fail_fault(&task->error, &task->fault) != GPUREDUCE_OK;
    } else if (own->step + 1 < task->step_count) {
        plan_step(task, own->step + 1);
    } else {
        task->finished = true;
    }
}

void gr_stepper_step(gr_backend *backend, unsigned choice)
{
    stepper *self = stepper_of(backend);
    for (unsigned i = 0; i < MAX_TASKS; i++) {
        unsigned at = (choice + i) % MAX_TASKS;
        if (self->tasks[at] && !self->ended[at]) {
            run_slice(self->tasks[at]);
            self->ended[at] = true;
            return;
        }
    }
}

static void forget(gr_task *task)
{
    free(task->state);
    task->state = NULL;
}

static gr_task *poll_task(gr_backend *backend)
{
    stepper *self = stepper_of(backend);
    for (size_t i = 0; i < MAX_TASKS; i++) {
        gr_task *task = self->tasks[i];
        if (!self->ended[i])
            continue;
        self->tasks[i] = NULL;
        self->ended[i] = false;
        if (task->finished)
            forget(task);
        return task;
    }
    return NULL;
}

static void abandon(gr_backend *backend, gr_task *task)
{
    for (size_t i = 0; i < MAX_TASKS; i++)
        GR_EXPECT(stepper_of(backend)->tasks[i] != task);
    GR_EXPECT(task->state && !task->committed);
    forget(task);
}

static void flush(gr_backend *backend)
{
    (void)backend;
}

static int prepare_to_sleep(gr_backend *backend)
{
    gr_stepper_step(backend, 0);
    return -1;
}

gpureduce_status gr_stepper_new(const gr_backend_config *config, gr_backend **backend,
                                gr_error *error)
{
    static const gr_backend_ops ops = {.destroy = destroy,
                                       .pin = pin,
                                       .unpin = unpin,
                                       .allocate = allocate,
                                       .release = release,
                                       .graph_new = graph_new,
                                       .graph_free = graph_free,
                                       .submit = submit,
                                       .flush = flush,
                                       .poll = poll_task,
                                       .abandon = abandon,
                                       .prepare_to_sleep = prepare_to_sleep};
    (void)config, (void)error;
    stepper *self = calloc(1, sizeof *self);
    GR_EXPECT(self);
    self->base = (gr_backend){
        .ops = &ops, .name = "stepper", .device_bytes = 1 << 18, .exportable_granule = 1 << 12};
    *backend = &self->base;
    return GPUREDUCE_OK;
}
