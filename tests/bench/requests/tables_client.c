/* bench-tables SEED ROWS ORDER STEPS: a worker whose request is a lookup in each of 26 named
 * tables.
 *
 * The lookups are prepared in chains of STEPS, and all of a request's chains are in flight
 * together. The first worker names the tables, which have ROWS rows each, and the others open them.
 * ORDER is that of the additions, "any" or "deterministic".
 */
#include "tests/bench/requests/problem.h"
#include "tests/bench/requests/worker.h"

#include <gpureduce/client.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { TABLES = 26, BAGS = 64, BAG = 8, WIDTH = GR_PROBLEM_WIDTH, ID_SETS = 16 };

/* What one request sends and gets back. Its values are small integers, so every sum is exact. */
typedef struct request {
    int32_t ids[TABLES][BAGS * BAG];
    float sums[TABLES][BAGS][WIDTH];
} request;

static gpureduce_client *client;
static gpureduce_prepared *chains[TABLES];
static size_t chain_count;
static request *sent;
/* The worker goes round several requests, so that their rows do not stay in a cache. */
static request *known;
static size_t turn;

static void require(gpureduce_status status)
{
    if (status != GPUREDUCE_OK)
        gr_worker_fail("%s: %s", gpureduce_status_name(status), gpureduce_last_error());
}

static void *shared_memory(size_t bytes)
{
    gpureduce_buffer *buffer = NULL;
    require(gpureduce_buffer_new(client, GPUREDUCE_HOST, bytes, &buffer));
    return gpureduce_buffer_data(buffer);
}

static float value_at(int table, int32_t row, int32_t col)
{
    return gr_problem_table_value(row + table, col);
}

static gpureduce_array open_table(int table, size_t rows)
{
    static float *source;
    char name[32];
    gpureduce_array array = {0};
    snprintf(name, sizeof name, "bench-table-%d", table);
    if (gpureduce_open(client, name, &array) == GPUREDUCE_OK)
        return array;
    /* Each table starts one row further on in the same values. */
    if (!source) {
        source = shared_memory((rows + TABLES) * WIDTH * sizeof *source);
        for (size_t i = 0; i < (rows + TABLES) * WIDTH; i++)
            source[i] = value_at(0, (int32_t)(i / WIDTH), (int32_t)(i % WIDTH));
    }
    array = gpureduce_array_at(source + (size_t)table * WIDTH, GPUREDUCE_F32, rows, WIDTH);
    require(gpureduce_put(client, name, &array, 0));
    require(gpureduce_open(client, name, &array));
    return array;
}

static void draw_request(request *drawn, gr_random *random, size_t rows)
{
    for (int table = 0; table < TABLES; table++)
        for (int e = 0; e < BAGS * BAG; e++) {
            int32_t id = drawn->ids[table][e] = (int32_t)gr_random_below(random, rows);
            for (int32_t col = 0; col < WIDTH; col++)
                drawn->sums[table][e / BAG][col] += value_at(table, id, col);
        }
}

void gr_workload_open(int count, char **arguments)
{
    if (count != 4)
        gr_worker_fail("usage: bench-tables SEED ROWS ORDER STEPS");
    gr_random random = {gr_worker_count(arguments[0])};
    size_t rows = gr_worker_count(arguments[1]);
    bool deterministic = strcmp(arguments[2], "deterministic") == 0;
    size_t steps = gr_worker_count(arguments[3]);
    known = gr_worker_allocate(ID_SETS * sizeof *known);
    for (int set = 0; set < ID_SETS; set++)
        draw_request(&known[set], &random, rows);

    gpureduce_options options = {.size = sizeof options, .flags = GPUREDUCE_NO_RECONNECT};
    require(gpureduce_connect(&options, &client));
    sent = shared_memory(sizeof *sent);
    int32_t *offsets = shared_memory((BAGS + 1) * sizeof *offsets);
    for (int32_t bag = 0; bag <= BAGS; bag++)
        offsets[bag] = bag * BAG;
    gpureduce_job jobs[TABLES];
    for (int table = 0; table < TABLES; table++) {
        gpureduce_job *job = &jobs[table];
        *job = gpureduce_job_of(GPUREDUCE_SEGMENT, GPUREDUCE_SUM);
        job->flags = deterministic ? GPUREDUCE_DETERMINISTIC : 0;
        job->x = open_table(table, rows);
        job->gather = gpureduce_array_at(sent->ids[table], GPUREDUCE_I32, (size_t)BAGS * BAG, 1);
        job->offsets = gpureduce_array_at(offsets, GPUREDUCE_I32, BAGS + 1, 1);
        job->out = gpureduce_array_at(sent->sums[table], GPUREDUCE_F32, BAGS, WIDTH);
    }
    for (size_t first = 0; first < TABLES; first += steps)
        require(gpureduce_prepare(client, jobs + first, MIN(steps, TABLES - first),
                                  &chains[chain_count++]));
}

void gr_workload_vary(void)
{
    turn = (turn + 1) % ID_SETS;
    memcpy(sent->ids, known[turn].ids, sizeof sent->ids);
}

void gr_workload_request(void)
{
    gpureduce_ticket tickets[TABLES];
    size_t count = chain_count;
    for (size_t i = 0; i < count; i++)
        require(gpureduce_submit_run(chains[i], &tickets[i]));
    for (size_t i = 0; i < count; i++)
        require(gpureduce_wait(client, tickets[i], GPUREDUCE_FOREVER));
}

bool gr_workload_is_right(void)
{
    return gr_problem_same_floats(sent->sums[0][0], known[turn].sums[0][0],
                                  sizeof sent->sums / sizeof(float));
}

void gr_workload_close(void)
{
    gpureduce_close(client);
}
