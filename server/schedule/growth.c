#include "server/schedule/growth.h"

#include "server/schedule/internal_task.h"
#include "server/schedule/own_jobs.h"
#include "server/store/tables.h"

#include <stdlib.h>

typedef enum stage { ALLOCATING, COPYING, AWAITING_READERS } stage;

typedef struct gr_growth {
    gr_grower *grower;
    gr_buffer *anchor;
    gr_buffer *block; /* the new block, and once that has been filled the old one */
    uint64_t keys;    /* what the first waiter asked for */
    uint64_t capacity;
    stage stage;
    gr_error error;
    gr_list waiters;
    gr_list link; /* in grower->due, once the stage has ended */
    gr_internal_task task;
} gr_growth;

static void end_stage(gr_growth *growth, const gr_error *error)
{
    if (error && error->status)
        growth->error = *error;
    gr_list_append(&growth->grower->due, &growth->link);
}

static void on_block_created(void *growth, const gr_error *error)
{
    end_stage(growth, error);
}

/* The catalogue must lead to the new block before any write can reach that. */
static void switch_blocks(gr_growth *growth)
{
    gr_keyed_table *table = &growth->anchor->table;
    gr_buffer *old = table->block;
    table->block = growth->block;
    table->capacity = growth->capacity;
    growth->block = old;

    gr_record_slot *slot = growth->anchor->slot;
    if (slot) {
        gr_record *record = gr_slot_edit(slot);
        record->place = table->block->extent.place;
        record->capacity = table->capacity;
        gr_slot_commit(slot);
    }
}

static void on_task_done(gr_internal_task *task, const gr_error *error)
{
    gr_growth *growth = GR_CONTAINER(task, gr_growth, task);
    if (growth->stage == COPYING && !error)
        switch_blocks(growth);
    end_stage(growth, error);
}

static void copy_table(gr_growth *growth)
{
    gr_buffer *anchor = growth->anchor;
    gr_job job =
        gr_own_job(GPUREDUCE_GROW,
                   (gpureduce_job){.x = gr_whole_array(anchor, &anchor->table.shape),
                                   .out = gr_words_at(growth->block->address, growth->block->bytes),
                                   .groups = growth->capacity});
    growth->stage = COPYING;
    gr_internal_task_run(&growth->task, &job, anchor, GR_READ);
}

static void await_readers(gr_growth *growth)
{
    growth->stage = AWAITING_READERS;
    gr_internal_task_hold(&growth->task, growth->anchor, GR_WRITE);
}

/* After a failure, a waiter that needs less than the first did may still get its room. */
static void finish(gr_growth *growth)
{
    if (growth->stage == AWAITING_READERS)
        gr_internal_task_release(&growth->task);
    growth->anchor->table.growth = NULL;
    growth->grower->growing--;
    gr_buffer_unref(growth->block);
    for (gr_list *at; (at = gr_list_pop(&growth->waiters));) {
        gr_growth_waiter *waiter = GR_CONTAINER(at, gr_growth_waiter, link);
        bool failed = growth->error.status && waiter->keys >= growth->keys;
        waiter->done(waiter, failed ? &growth->error : NULL);
    }
    gr_buffer_unref(growth->anchor);
    free(growth);
}

bool gr_grower_advance(gr_grower *grower)
{
    if (gr_list_empty(&grower->due))
        return false;
    for (gr_list *at; (at = gr_list_pop(&grower->due));) {
        gr_growth *growth = GR_CONTAINER(at, gr_growth, link);
        if (growth->error.status || growth->stage == AWAITING_READERS)
            finish(growth);
        else if (growth->stage == ALLOCATING)
            copy_table(growth);
        else
            await_readers(growth);
    }
    return true;
}

static gpureduce_status start(gr_grower *grower, gr_buffer *anchor, uint64_t keys, gr_error *error)
{
    gr_buffer_spec spec = {.kind = GR_BUFFER_ROWS,
                           .lasting = anchor->spec.lasting,
                           .fd = -1,
                           .on_created = on_block_created};
    uint64_t capacity = 0;
    TRY(gr_table_next_block(grower->scheduler->backend, anchor, keys, &capacity, &spec.bytes,
                            error));
    gr_growth *growth = malloc(sizeof *growth);
    if (!growth)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory to grow a table");
    *growth = (gr_growth){.grower = grower, .keys = keys, .capacity = capacity};
    spec.context = growth;
    gpureduce_status status =
        gr_buffer_new(grower->allocator, gr_buffer_payer(anchor), &spec, &growth->block, error);
    if (status != GPUREDUCE_OK) {
        free(growth);
        return status;
    }
    growth->anchor = gr_buffer_ref(anchor);
    gr_list_init(&growth->waiters);
    gr_internal_task_init(&growth->task, grower->scheduler, on_task_done);
    anchor->table.growth = growth;
    grower->growing++;
    return GPUREDUCE_OK;
}

void gr_grower_join(gr_buffer *anchor, gr_growth_waiter *waiter)
{
    gr_list_append(&anchor->table.growth->waiters, &waiter->link);
}

gpureduce_status gr_grower_request(gr_grower *grower, gr_buffer *anchor, gr_growth_waiter *waiter,
                                   gr_error *error)
{
    if (!anchor->table.growth)
        TRY(start(grower, anchor, waiter->keys, error));
    gr_grower_join(anchor, waiter);
    return GPUREDUCE_OK;
}

void gr_grower_init(gr_grower *grower, gr_scheduler *scheduler, gr_allocator *allocator)
{
    *grower = (gr_grower){.scheduler = scheduler, .allocator = allocator};
    gr_list_init(&grower->due);
}
