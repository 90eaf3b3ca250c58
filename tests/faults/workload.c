/* Values are small whole numbers, so that sums are exact in any order and on any back end. */
#include "tests/faults/workload.h"

#include "proto/base/error.h"
#include "tests/faults/live_table.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ROWS = 512, COLS = 8, GROUPS = 16, LONG = 140000, DEPTH = 12 };

typedef struct layout {
    float x[ROWS * COLS];
    float out[GROUPS * COLS];
    int32_t index[ROWS];
    int32_t lengths[GROUPS];
    int32_t offsets[GROUPS + 1];
    int32_t steps[LONG];
    int32_t peaks[LONG];
    gr_live_arrays live;
} layout;

static layout *data_of(const gr_workload *work)
{
    return gpureduce_buffer_data(work->buffer);
}

static void expect(const char *what, size_t position, double found, double wanted)
{
    if (found != wanted)
        errx(1, "wrong answer: %s[%zu] is %.17g, not %.17g", what, position, found, wanted);
}

/* Draws x and an index, poisons `out`, and gives the job that scatters them. */
static gpureduce_job draw_scatter(gr_workload *work)
{
    layout *data = data_of(work);
    for (size_t i = 0; i < (size_t)ROWS * COLS; i++)
        data->x[i] = (float)gr_random_between(&work->random, -99, 99);
    for (size_t i = 0; i < ROWS; i++)
        data->index[i] = (int32_t)gr_random_below(&work->random, GROUPS);
    memset(data->out, 0xff, sizeof data->out);
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(data->x, GPUREDUCE_F32, ROWS, COLS);
    job.index = gpureduce_array_at(data->index, GPUREDUCE_I32, ROWS, 1);
    job.out = gpureduce_array_at(data->out, GPUREDUCE_F32, GROUPS, COLS);
    return job;
}

static gpureduce_status check_scatter(const gr_workload *work, const char *what, int times)
{
    const layout *data = data_of(work);
    double wanted[GROUPS * COLS] = {0};
    for (size_t i = 0; i < (size_t)ROWS * COLS; i++)
        wanted[(size_t)data->index[i / COLS] * COLS + i % COLS] += data->x[i];
    for (size_t i = 0; i < (size_t)GROUPS * COLS; i++)
        expect(what, i, data->out[i], times * wanted[i]);
    return GPUREDUCE_OK;
}

static gpureduce_job sum_of(const gr_workload *work, size_t count, float *total)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(data_of(work)->x, GPUREDUCE_F32, count, 1);
    job.out = gpureduce_array_at(total, GPUREDUCE_F32, 1, 1);
    return job;
}

static gpureduce_status check_sum(const gr_workload *work, size_t count, float total)
{
    double wanted = 0;
    for (size_t i = 0; i < count; i++)
        wanted += data_of(work)->x[i];
    expect("sum", 0, total, wanted);
    return GPUREDUCE_OK;
}

static gpureduce_status sum(gr_workload *work)
{
    float total = 0.5F;
    size_t count = gr_random_below(&work->random, (size_t)ROWS * COLS);
    gpureduce_job job = sum_of(work, count, &total);
    draw_scatter(work);
    TRY(gpureduce_call(work->client, &job));
    return check_sum(work, count, total);
}

static gpureduce_status scatter(gr_workload *work)
{
    gpureduce_job job = draw_scatter(work);
    TRY(gpureduce_call(work->client, &job));
    return check_scatter(work, "scatter", 1);
}

static gpureduce_status bad_index(gr_workload *work)
{
    gpureduce_job job = draw_scatter(work);
    size_t position = gr_random_below(&work->random, ROWS);
    data_of(work)->index[position] = GROUPS;
    gpureduce_status status = gpureduce_call(work->client, &job);
    if (status == GPUREDUCE_OK)
        errx(1, "wrong answer: index[%zu] is out of range, but the job succeeded", position);
    if (status != GPUREDUCE_BAD_DATA)
        return status;
    expect("fault", 0, (double)gpureduce_last_fault()->position, (double)position);
    return GPUREDUCE_OK;
}

static gpureduce_status large_scan(gr_workload *work)
{
    layout *data = data_of(work);
    int32_t salt = (int32_t)gr_random_below(&work->random, 1000) + 1;
    for (int32_t i = 0; i < LONG; i++)
        data->steps[i] = i ^ salt;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCAN, GPUREDUCE_MAX);
    job.x = gpureduce_array_at(data->steps, GPUREDUCE_I32, LONG, 1);
    job.out = gpureduce_array_at(data->peaks, GPUREDUCE_I32, LONG, 1);
    TRY(gpureduce_call(work->client, &job));
    for (int32_t i = 0, peak = 0; i < LONG; i++) {
        peak = data->steps[i] > peak ? data->steps[i] : peak;
        expect("scan", (size_t)i, data->peaks[i], peak);
    }
    return GPUREDUCE_OK;
}

static gpureduce_status pipeline(gr_workload *work)
{
    gpureduce_ticket tickets[DEPTH];
    float totals[DEPTH];
    gpureduce_status status = GPUREDUCE_OK;
    size_t sent = 0;
    draw_scatter(work);
    while (sent < DEPTH && status == GPUREDUCE_OK) {
        gpureduce_job job = sum_of(work, 100 * sent, &totals[sent]);
        status = gpureduce_submit(work->client, &job, &tickets[sent]);
        sent += status == GPUREDUCE_OK;
    }
    if (status == GPUREDUCE_OK)
        status = gpureduce_cancel(work->client, tickets[DEPTH - 1]);
    /* Wait in reverse order, so that the library has to keep the other replies. */
    for (size_t i = sent; i-- > 0;) {
        gpureduce_status outcome = gpureduce_wait(work->client, tickets[i], GPUREDUCE_FOREVER);
        if (outcome == GPUREDUCE_OK)
            check_sum(work, 100 * i, totals[i]);
        else if (outcome != GPUREDUCE_CANCELLED || i != DEPTH - 1)
            status = outcome;
    }
    return status;
}

static gpureduce_status planned_scatter(gr_workload *work)
{
    gpureduce_job job = draw_scatter(work);
    gpureduce_array plan;
    TRY(gpureduce_plan_new(work->client, &job.index, GROUPS, 0, &plan));
    job.index = plan;
    gpureduce_status status = gpureduce_call(work->client, &job);
    gpureduce_buffer_free(plan.buffer);
    return status ? status : check_scatter(work, "planned scatter", 1);
}

/* Draws lengths, and an index that describes the same groups. */
static gpureduce_status run_chain(gr_workload *work, gpureduce_prepared *chain)
{
    layout *data = data_of(work);
    draw_scatter(work);
    memset(data->lengths, 0, sizeof data->lengths);
    for (size_t i = 0; i < ROWS; i++)
        data->lengths[data->index[i]]++;
    for (int32_t group = 0, at = 0; group < GROUPS; group++)
        for (int32_t i = 0; i < data->lengths[group]; i++)
            data->index[at++] = group;
    TRY(gpureduce_run(chain));
    return check_scatter(work, "chain", 1);
}

static gpureduce_status prepared_chain(gr_workload *work)
{
    layout *data = data_of(work);
    gpureduce_job jobs[] = {gpureduce_job_of(GPUREDUCE_OFFSETS, GPUREDUCE_SUM), draw_scatter(work)};
    jobs[1].operation = GPUREDUCE_SEGMENT;
    jobs[1].index = (gpureduce_array){0};
    jobs[1].offsets = gpureduce_array_at(data->offsets, GPUREDUCE_I32, GROUPS + 1, 1);
    jobs[0].x = gpureduce_array_at(data->lengths, GPUREDUCE_I32, GROUPS, 1);
    jobs[0].outputs[0] = (gpureduce_offsets_output){.array = jobs[1].offsets, .leading_zero = 1};
    gpureduce_prepared *chain = NULL;
    TRY(gpureduce_prepare(work->client, jobs, 2, &chain));
    gpureduce_status status = run_chain(work, chain);
    status = status ? status : run_chain(work, chain);
    gpureduce_prepared_free(chain);
    return status;
}

static gpureduce_status accumulate_twice(gr_workload *work, const gpureduce_array *total)
{
    gpureduce_job job = draw_scatter(work);
    job.flags = GPUREDUCE_ACCUMULATE;
    job.out = *total;
    TRY(gpureduce_call(work->client, &job));
    TRY(gpureduce_call(work->client, &job));
    TRY(gpureduce_get(work->client, total, data_of(work)->out, GPUREDUCE_RESET));
    return check_scatter(work, "named total", 2);
}

static gpureduce_status named_total(gr_workload *work)
{
    gpureduce_array total = gpureduce_array_at(NULL, GPUREDUCE_F32, GROUPS, COLS);
    TRY(gpureduce_put(work->client, work->name, &total, 0));
    TRY(gpureduce_open(work->client, work->name, &total));
    gpureduce_status status = accumulate_twice(work, &total);
    gpureduce_buffer_free(total.buffer);
    return status ? status : gpureduce_remove(work->client, work->name);
}

/* New device memory holds zeros, and then what is copied to it. */
static gpureduce_status use_memory(gr_workload *work, const gpureduce_array *device,
                                   const gpureduce_array *host)
{
    const float *found = host->data;
    gpureduce_job copy = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    copy.x = draw_scatter(work).x;
    copy.out = *device;
    for (int written = 0; written < 2; written++) {
        memset(host->data, 0xff, sizeof data_of(work)->x);
        TRY(written ? gpureduce_call(work->client, &copy) : GPUREDUCE_OK);
        TRY(gpureduce_get(work->client, device, host->data, 0));
        for (size_t i = 0; i < (size_t)ROWS * COLS; i++)
            expect("device memory", i, found[i], written ? data_of(work)->x[i] : 0);
    }
    return GPUREDUCE_OK;
}

static gpureduce_status fresh_memory(gr_workload *work)
{
    gpureduce_array device = {0};
    gpureduce_array host = {0};
    TRY(gpureduce_array_new(work->client, GPUREDUCE_DEVICE, GPUREDUCE_F32, ROWS, COLS, &device));
    gpureduce_status status =
        gpureduce_array_new(work->client, GPUREDUCE_HOST, GPUREDUCE_F32, ROWS, COLS, &host);
    status = status ? status : use_memory(work, &device, &host);
    gpureduce_buffer_free(host.buffer);
    gpureduce_buffer_free(device.buffer);
    return status;
}

static gpureduce_status live_table(gr_workload *work)
{
    return gr_live_table_exercise(work->client, &work->random, &data_of(work)->live);
}

gpureduce_status gr_workload_run(gr_workload *work, gr_exercise exercise)
{
    static gpureduce_status (*const exercises[GR_EXERCISES])(gr_workload *) = {
        [GR_SUM] = sum,
        [GR_SCATTER] = scatter,
        [GR_BAD_INDEX] = bad_index,
        [GR_LARGE_SCAN] = large_scan,
        [GR_PIPELINE] = pipeline,
        [GR_PLANNED_SCATTER] = planned_scatter,
        [GR_PREPARED_CHAIN] = prepared_chain,
        [GR_NAMED_TOTAL] = named_total,
        [GR_FRESH_MEMORY] = fresh_memory,
        [GR_LIVE_TABLE] = live_table};
    return exercises[exercise](work);
}

gpureduce_status gr_workload_round(gr_workload *work, gr_exercise end)
{
    for (gr_exercise exercise = 0; exercise < end; exercise++)
        TRY(gr_workload_run(work, exercise));
    return GPUREDUCE_OK;
}

gpureduce_status gr_workload_open(gr_workload *work, const gpureduce_options *options,
                                  uint64_t seed)
{
    *work = (gr_workload){.random = {seed}};
    snprintf(work->name, sizeof work->name, "total-%" PRIu64, seed);
    TRY(gpureduce_connect(options, &work->client));
    return gpureduce_buffer_new(work->client, GPUREDUCE_HOST, sizeof(layout), &work->buffer);
}

void gr_workload_close(gr_workload *work)
{
    gpureduce_close(work->client);
    *work = (gr_workload){0};
}

void gr_workload_prove(const gr_test_daemon *daemon)
{
    gpureduce_options options = {.size = sizeof options, .socket = daemon->socket};
    gr_workload work;
    gr_must(gr_workload_open(&work, &options, 0), "connecting");
    gr_must(gr_workload_round(&work, GR_EXERCISES), "a round of exercises");
    gr_workload_close(&work);
}

gpureduce_job gr_large_scratch_job(gpureduce_client *client, uint64_t entries)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_STD);
    job.flags = GPUREDUCE_DETERMINISTIC;
    gr_must(gpureduce_array_new(client, GPUREDUCE_DEVICE, GPUREDUCE_F32, entries, 1, &job.x), "x");
    gr_must(gpureduce_array_new(client, GPUREDUCE_DEVICE, GPUREDUCE_I32, entries, 1, &job.index),
            "index");
    gr_must(gpureduce_array_new(client, GPUREDUCE_DEVICE, GPUREDUCE_F32, entries / 8, 1, &job.out),
            "out");
    return job;
}
