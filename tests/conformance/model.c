/* The deltas of an `add` must be such that they add up exactly in f32, in any order. */
#include "tests/conformance/model.h"

#include "tests/conformance/pool.h"
#include "tests/conformance/rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMPLAIN(move, ...) snprintf((move)->complaint, sizeof(move)->complaint, __VA_ARGS__)

static const gr_outcome success;

static gr_outcome bad_data(gpureduce_fault_code code, uint64_t position, int64_t value,
                           uint64_t bound)
{
    return (gr_outcome){
        GPUREDUCE_BAD_DATA,
        {.code = code, .position = position, .value = value, .bound = (int64_t)bound}};
}

/* Where the ids of a table end, given where they begin. */
static uint64_t end_of_ids(const gpureduce_job *job, size_t table, uint64_t begin)
{
    if (!job->lengths.dtype)
        return gr_array_elements(&job->index);
    for (uint64_t bag = 0; bag < job->lengths.cols; bag++)
        begin += gr_bag_length(job, table * job->lengths.cols + bag);
    return begin;
}

static gr_outcome predict_absence(const gr_move *move)
{
    const gpureduce_job *job = &move->job;
    if (job->flags & (GPUREDUCE_SKIP_INVALID | GPUREDUCE_ZERO_INVALID))
        return success;
    for (uint64_t table = 0, at = 0; at < gr_array_elements(&job->index); table++)
        for (uint64_t end = end_of_ids(job, table, at); at < end; at++) {
            int64_t id = gr_load_integer(&job->index, at);
            if (!move->models[table]->present[move->numbers[at]] && !gr_is_padding(job, id))
                return bad_data(GPUREDUCE_FAULT_ABSENT, at, id, table);
        }
    return success;
}

static uint64_t count_new_keys(const gr_move *move)
{
    const gr_model *model = move->models[0];
    bool *seen = gr_must_allocate(model->rows.rows, sizeof *seen);
    uint64_t count = 0;
    for (uint64_t e = 0; e < move->job.index.rows; e++) {
        count += !model->present[move->numbers[e]] && !seen[move->numbers[e]];
        seen[move->numbers[e]] = true;
    }
    free(seen);
    return count;
}

static gr_outcome predict_write(const gr_move *move)
{
    const gr_model *model = move->models[0];
    for (uint64_t e = 0; e < move->job.x.rows; e++)
        if (!gr_can_set_row(model->rows.dtype, &move->job.x, e))
            return bad_data(GPUREDUCE_FAULT_UNQUANTISABLE, e, 0, 0);
    if (model->max_rows && model->count + count_new_keys(move) > model->max_rows)
        return (gr_outcome){.status = GPUREDUCE_LIMIT};
    return success;
}

gr_outcome gr_model_predict(const gr_move *move)
{
    const gpureduce_job *job = &move->job;
    uint64_t count = move->models[0]->count;
    if (job->operation == GPUREDUCE_SET || job->operation == GPUREDUCE_ADD)
        return predict_write(move);
    if (job->operation == GPUREDUCE_DELETE || job->operation == GPUREDUCE_LOOKUP)
        return predict_absence(move);
    if (job->operation == GPUREDUCE_KEYS && job->out.dtype && job->out.rows < count)
        return bad_data(GPUREDUCE_FAULT_CAPACITY, 0, (int64_t)count, job->out.rows);
    return success;
}

static void mark(gr_model *model, uint64_t number, bool present)
{
    model->count = model->count - model->present[number] + present;
    model->present[number] = present;
}

static void follow_set(const gr_move *move)
{
    for (uint64_t e = 0; e < move->job.x.rows; e++) {
        gr_set_row(&move->models[0]->rows, move->numbers[e], &move->job.x, e);
        mark(move->models[0], move->numbers[e], true);
    }
}

static void follow_add(const gr_move *move)
{
    gr_model *model = move->models[0];
    const gpureduce_array *x = &move->job.x;
    double *sums = gr_must_allocate(model->rows.rows, sizeof *sums);
    for (uint64_t column = 0; column < x->cols; column++) {
        for (const uint64_t *number = move->numbers; number < move->numbers + x->rows; number++)
            sums[*number] =
                model->present[*number] ? gr_load_pooled(&model->rows, *number, column) : 0;
        for (uint64_t e = 0; e < x->rows; e++)
            sums[move->numbers[e]] += gr_load_pooled(x, e, column);
        for (const uint64_t *number = move->numbers; number < move->numbers + x->rows; number++)
            gr_store_element(&model->rows, *number * x->cols + column, sums[*number]);
    }
    for (uint64_t e = 0; e < x->rows; e++)
        mark(model, move->numbers[e], true);
    free(sums);
}

static void follow_contains(gr_move *move)
{
    const gpureduce_job *job = &move->job;
    for (uint64_t e = 0; e < job->index.rows && !move->complaint[0]; e++)
        if (gr_load_integer(&job->out, e) != move->models[0]->present[move->numbers[e]])
            COMPLAIN(move, "out[%" PRIu64 "] is %" PRId64 " for the key %" PRId64, e,
                     gr_load_integer(&job->out, e), gr_load_integer(&job->index, e));
}

static int compare_keys(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* The order of the keys is the back end's own, so this sorts them. */
static void compare_listed_keys(gr_move *move)
{
    const gr_model *model = move->models[0];
    const gpureduce_array *out = &move->job.out;
    int64_t *got = out->data;
    int64_t *wanted = gr_must_allocate(out->rows, sizeof *wanted);
    for (uint64_t number = 0, count = 0; number < model->rows.rows; number++)
        if (model->present[number])
            wanted[count++] = model->keys[number];
    qsort(wanted, model->count, sizeof *wanted, compare_keys);
    qsort(got, model->count, sizeof *got, compare_keys);
    for (uint64_t i = 0; i < out->rows && !move->complaint[0]; i++)
        if (got[i] != wanted[i])
            COMPLAIN(move, "once sorted, out[%" PRIu64 "] is %" PRId64 ", wanted %" PRId64, i,
                     got[i], wanted[i]);
    free(wanted);
}

static void follow_keys(gr_move *move)
{
    int64_t count = gr_load_integer(&move->job.count, 0);
    if (count != (int64_t)move->models[0]->count)
        COMPLAIN(move, "count is %" PRId64, count);
    else if (move->job.out.dtype)
        compare_listed_keys(move);
}

static void follow_lookup(gr_move *move)
{
    gpureduce_job job = move->job;
    gpureduce_array tables[GR_MOVE_TABLES];
    uint64_t *rows = gr_must_allocate(gr_array_elements(&job.index), sizeof *rows);
    for (uint64_t table = 0, at = 0; table < job.table_count; table++) {
        const gr_model *model = move->models[table];
        tables[table] = model->rows;
        for (uint64_t end = end_of_ids(&job, table, at); at < end; at++)
            rows[at] = model->present[move->numbers[at]] ? move->numbers[at] : UINT64_MAX;
    }
    job.tables = tables;
    gr_compare_lookup(&job, rows, move->complaint, sizeof move->complaint);
    free(rows);
}

void gr_model_follow(gr_move *move)
{
    switch (move->job.operation) {
    case GPUREDUCE_SET:
        follow_set(move);
        break;
    case GPUREDUCE_ADD:
        follow_add(move);
        break;
    case GPUREDUCE_DELETE:
        for (uint64_t e = 0; e < move->job.index.rows; e++)
            mark(move->models[0], move->numbers[e], false);
        break;
    case GPUREDUCE_CONTAINS:
        follow_contains(move);
        break;
    case GPUREDUCE_KEYS:
        follow_keys(move);
        break;
    default:
        follow_lookup(move);
    }
}
