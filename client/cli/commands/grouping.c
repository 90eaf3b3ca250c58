/* A job holds only a few aggregates, so it may take several. Each sorts the keys in the same way.
 */
#include "client/cli/commands/grouping.h"

#include "proto/job/shapes.h"

#include <math.h>
#include <sys/param.h>

/* A job writes all of its capacity, and most tables have few groups. One that has more costs a
 * second run. */
enum { FIRST_CAPACITY = 1 << 16 };

typedef struct batch {
    gpureduce_job job;
    gr_grouped_column *columns[GPUREDUCE_MAX_INPUTS];
    unsigned count;
} batch;

static void add_column(batch *b, gr_grouped_column *column)
{
    b->job.inputs[b->count] = column->input;
    b->columns[b->count++] = column;
}

static double job_fill(const gr_grouped_column *column)
{
    return gr_gaps_gives_codes(&column->gaps, column->input.op) ? NAN : column->fill;
}

/* Fills a batch with the keys, and with the aggregates from `next` on that can share a job. Returns
 * the number of the first that is left. */
static size_t fill_batch(batch *b, const gr_grouping *grouping, size_t next)
{
    *b = (batch){.job = gpureduce_job_of(GPUREDUCE_GROUPBY, GPUREDUCE_SUM)};
    b->job.key_count = grouping->key_count;
    b->job.flags = grouping->flags & GPUREDUCE_DETERMINISTIC;
    for (uint32_t key = 0; key < grouping->key_count; key++)
        add_column(b, &grouping->columns[key]);
    for (; next < grouping->column_count; next++) {
        gr_grouped_column *column = &grouping->columns[next];
        if (!column->source)
            continue;
        bool fills_alike =
            b->count == grouping->key_count || isnan(job_fill(column)) == isnan(b->job.fill);
        if (b->count == GPUREDUCE_MAX_INPUTS || !fills_alike)
            break;
        b->job.fill = job_fill(column);
        add_column(b, column);
    }
    return next;
}

/* Gives `array` new memory with this outline, in place of any that it has. */
static bool renew(const gr_remote *remote, gpureduce_array *array, gpureduce_array outline)
{
    gpureduce_buffer_free(array->buffer);
    *array = outline;
    return gr_remote_allocate(remote, GPUREDUCE_HOST, array);
}

static bool try_batch(batch *b, const gr_remote *remote, uint64_t capacity)
{
    gpureduce_job *job = &b->job;
    for (unsigned number = 0; number < b->count; number++) {
        gpureduce_array *result = &b->columns[number]->result;
        if (!renew(remote, result, gr_job_listed_result(job, number, capacity)))
            return false;
        job->outputs[number].array = *result;
    }
    return (!job->out.dtype || renew(remote, &job->out, gr_job_result(job, capacity))) &&
           gr_remote_call(remote, job);
}

/* The first job also finds the number of groups, their sizes and the inverse. */
static bool run_first_batch(batch *b, gr_grouping *grouping, const gr_remote *remote)
{
    gpureduce_job *job = &b->job;
    uint64_t rows = gr_job_entries(job);
    job->out.dtype = GPUREDUCE_I64;
    if (!renew(remote, &job->count, gr_job_result(job, 1)) ||
        (grouping->wants_inverse && !renew(remote, &job->positions, gr_job_result(job, rows))))
        return false;
    if (!try_batch(b, remote, MIN(rows, FIRST_CAPACITY)) &&
        !(gr_remote_met_fault(GPUREDUCE_FAULT_CAPACITY) &&
          try_batch(b, remote, (uint64_t)gpureduce_last_fault()->value)))
        return false;
    grouping->groups = *(const uint64_t *)job->count.data;
    grouping->inverse = job->positions;
    for (size_t number = 0; number < grouping->column_count; number++)
        if (!grouping->columns[number].source)
            grouping->columns[number].result = job->out;
    return true;
}

bool gr_grouping_run(gr_grouping *grouping, const gr_remote *remote)
{
    batch b;
    size_t next = fill_batch(&b, grouping, grouping->key_count);
    if (!run_first_batch(&b, grouping, remote))
        return false;
    gpureduce_array count = b.job.count;
    while (next < grouping->column_count) {
        next = fill_batch(&b, grouping, next);
        b.job.count = count;
        if (!try_batch(&b, remote, grouping->groups))
            return false;
    }
    return true;
}
