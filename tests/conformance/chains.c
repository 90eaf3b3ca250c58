/* A prepared chain must do what its jobs do when they are called one by one, up to the first that
 * fails. The chains here are drawn from small jobs, which a GPU runs together either in mailboxes
 * or in a graph's branches. Their steps read and overwrite each other's arrays at random. */
#include "tests/conformance/fixture.h"
#include "tests/support/random.h"

#include <stdio.h>
#include <string.h>

enum { CHAINS = 300, RUNS = 4, VECTORS = 24, TABLE_ROWS = 100, WIDTH = 64 };
enum { MAX_BAGS = 256, MAX_BAG = 32, MAX_SHORT = 500, VECTOR = MAX_BAGS * WIDTH };

/* What a step checks. */
typedef struct integers {
    int32_t ids[MAX_BAGS * MAX_BAG], offsets[MAX_BAGS + 1], splits[MAX_SHORT];
} integers;

static gr_random seed = {1};
static gpureduce_array table;
static integers *inputs;
static float (*vectors)[VECTOR];
static float initial[VECTORS][VECTOR], wanted[VECTORS][VECTOR];

static uint64_t below(uint64_t bound)
{
    return gr_random_below(&seed, bound);
}

static gpureduce_job draw_bags(integers *own, float *out)
{
    uint64_t bags = 1 + below(MAX_BAGS);
    uint64_t length = 1 + below(MAX_BAG);
    for (uint64_t bag = 0; bag <= bags; bag++)
        own->offsets[bag] = (int32_t)(bag * length);
    for (uint64_t e = 0; e < bags * length; e++)
        own->ids[e] = (int32_t)below(TABLE_ROWS);
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SEGMENT, GPUREDUCE_SUM);
    job.flags = below(8) ? 0 : GPUREDUCE_SKIP_INVALID;
    job.x = table;
    job.gather = gpureduce_array_at(own->ids, GPUREDUCE_I32, bags * length, 1);
    job.offsets = gpureduce_array_at(own->offsets, GPUREDUCE_I32, bags + 1, 1);
    job.out = gpureduce_array_at(out, GPUREDUCE_F32, bags, WIDTH);
    return job;
}

/* One split in some of these jobs is so large that only the total shows that the job is valid. */
static gpureduce_job draw_offsets(integers *own, float *out)
{
    uint64_t count = 1 + below(MAX_SHORT);
    for (uint64_t i = 0; i < count; i++)
        own->splits[i] = (int32_t)below(100);
    own->splits[0] += below(4) ? 0 : INT32_MAX / 2;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_OFFSETS, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(own->splits, GPUREDUCE_I32, count, 1);
    job.outputs[0].array = gpureduce_array_at(out, GPUREDUCE_I32, count, 1);
    return job;
}

/* These take any bits as integers, so their results are exact whatever an earlier step left. */
static gpureduce_job draw_sums(float *x, float *out)
{
    uint64_t count = 1 + below(MAX_SHORT);
    bool scans = below(2);
    gpureduce_job job = gpureduce_job_of(scans ? GPUREDUCE_SCAN : GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(x, GPUREDUCE_I64, count, 1);
    job.out = gpureduce_array_at(out, GPUREDUCE_I64, scans ? count : 1, 1);
    return job;
}

/* No mailbox takes these. Some have two outputs, and the first may be aligned only to its elements.
 * Some groups stay empty. */
static gpureduce_job draw_by_index(integers *own, float *out)
{
    static const gpureduce_operation operations[] = {GPUREDUCE_GATHER, GPUREDUCE_BINCOUNT,
                                                     GPUREDUCE_SCATTER, GPUREDUCE_SCATTER};
    uint64_t rows = 1 + below(MAX_BAGS / 4);
    for (uint64_t e = 0; e < TABLE_ROWS; e++)
        own->ids[e] = (int32_t)below(rows);
    gpureduce_job job = gpureduce_job_of(operations[below(4)], GPUREDUCE_SUM);
    gpureduce_array ids = gpureduce_array_at(own->ids, GPUREDUCE_I32, TABLE_ROWS, 1);
    if (job.operation == GPUREDUCE_BINCOUNT) {
        job.x = ids;
        job.out = gpureduce_array_at(out + 2 * below(2), GPUREDUCE_I64, rows, 1);
        return job;
    }
    job.x = table;
    job.index = ids;
    job.out = gpureduce_array_at(out + below(4), GPUREDUCE_F32, rows, WIDTH);
    if (job.operation == GPUREDUCE_GATHER) {
        job.index.rows = rows;
    } else if (below(2)) {
        job.op = GPUREDUCE_MAX;
        job.positions = gpureduce_array_at(out + VECTOR / 2, GPUREDUCE_I64, rows, WIDTH);
    }
    return job;
}

/* Makes one of the job's inputs bad, if it has any that can be. Doing so again undoes it. */
static void toggle_fault(const gpureduce_job *job, uint64_t choice)
{
    const gpureduce_array *checked = choice % 2 ? &job->gather : &job->offsets;
    if (job->index.dtype)
        checked = &job->index;
    else if (job->x.dtype == GPUREDUCE_I32)
        checked = &job->x;
    if (checked->dtype)
        ((int32_t *)checked->data)[choice / 2 % checked->rows] ^= INT32_MIN;
}

static void compare_runs(const gpureduce_job *jobs, const size_t *outs, size_t count,
                         gpureduce_prepared *chain)
{
    char message[512] = "";
    size_t step = 0;
    memcpy(vectors, initial, sizeof initial);
    while (step < count && gpureduce_call(gr_client, &jobs[step]) == GPUREDUCE_OK)
        step++;
    if (step < count)
        snprintf(message, sizeof message, "jobs[%zu]: %s", step, gpureduce_last_error());
    memcpy(wanted, vectors, sizeof wanted);

    memcpy(vectors, initial, sizeof initial);
    assert_status(gpureduce_run(chain), step < count ? GPUREDUCE_BAD_DATA : GPUREDUCE_OK);
    if (step < count)
        assert_string_equal(gpureduce_last_error(), message);
    /* Of the jobs that fail, only `offsets` leaves known outputs. */
    for (size_t v = 0; v < VECTORS; v++)
        if (step == count || v != outs[step] || jobs[step].operation == GPUREDUCE_OFFSETS)
            assert_memory_equal(vectors[v], wanted[v], sizeof wanted[v]);
}

static void check_chain(void)
{
    gpureduce_job jobs[GPUREDUCE_MAX_CHAIN] = {0};
    size_t outs[GPUREDUCE_MAX_CHAIN] = {0};
    size_t count = 2 + below(GPUREDUCE_MAX_CHAIN - 1);
    bool independent = below(2);
    bool in_graph = below(2);
    for (size_t i = 0; i < count; i++) {
        outs[i] = independent ? i : below(VECTORS);
        size_t x = independent ? VECTORS - 1 : (outs[i] + 1 + below(VECTORS - 1)) % VECTORS;
        uint64_t kind = below(in_graph ? 7 : 4);
        jobs[i] = kind == 0   ? draw_offsets(&inputs[i], vectors[outs[i]])
                  : kind == 1 ? draw_sums(vectors[x], vectors[outs[i]])
                  : kind < 4  ? draw_bags(&inputs[i], vectors[outs[i]])
                              : draw_by_index(&inputs[i], vectors[outs[i]]);
        if (in_graph && jobs[i].operation == GPUREDUCE_REDUCE)
            jobs[i].flags = GPUREDUCE_ACCUMULATE;
    }
    gpureduce_prepared *chain = NULL;
    assert_ok(gpureduce_prepare(gr_client, jobs, count, &chain));
    for (int run = 0; run < RUNS; run++) {
        size_t faults = gr_random_next(&seed) % 3;
        uint64_t choices[] = {gr_random_next(&seed), gr_random_next(&seed)};
        size_t steps[] = {below(count), below(count)};
        for (size_t i = 0; i < faults; i++)
            toggle_fault(&jobs[steps[i]], choices[i]);
        compare_runs(jobs, outs, count, chain);
        for (size_t i = 0; i < faults; i++)
            toggle_fault(&jobs[steps[i]], choices[i]);
    }
    gpureduce_prepared_free(chain);
}

GR_CASE(a_chain_does_what_its_jobs_do_one_by_one)
{
    table = gr_repeated(GPUREDUCE_F32, 0, (uint64_t)TABLE_ROWS * WIDTH);
    for (uint64_t i = 0; i < table.rows; i++)
        gr_store_element(&table, i, (double)below(100));
    table.rows = TABLE_ROWS;
    table.cols = WIDTH;
    gr_memory = GPUREDUCE_DEVICE;
    table = gr_put_in_place(table);
    inputs = gr_repeated(GPUREDUCE_I32, 0, GPUREDUCE_MAX_CHAIN * sizeof *inputs / 4).data;
    vectors = gr_repeated(GPUREDUCE_F32, 0, (uint64_t)VECTORS * VECTOR).data;
    for (size_t i = 0; i < (size_t)VECTORS * VECTOR; i++)
        initial[i / VECTOR][i % VECTOR] = -(float)below(1000);
    for (int i = 0; i < CHAINS; i++)
        check_chain();
}

/* The arguments are the daemon's. */
int main(int argc, const char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_chain_does_what_its_jobs_do_one_by_one)};
    gr_fixture_start(argv + 1);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gr_fixture_stop();
    return failures != 0;
}
