/* bench-tables SEED ROWS WAY [STEPS]: a worker whose request looks up bags in each of 26 named
 * tables. The first worker names the tables, which have ROWS rows each, and the others open them.
 * WAY is one of these:
 *
 *   lookup         one `lookup` job
 *   joined         one `segment` job, in a table that holds the rows of all 26
 *   any            a `segment` job for each table, prepared in chains of STEPS. All of a request's
 *                  chains are in flight together.
 *   deterministic  the same, with additions in a fixed order
 *   update         no lookup, but a `set` of some rows of one table, to the values that they have
 */
#include "tests/bench/requests/connection.h"
#include "tests/bench/requests/problem.h"
#include "tests/bench/requests/worker.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { TABLES = 26, BAGS = 64, BAG = 8, WIDTH = GR_PROBLEM_WIDTH, ID_SETS = 16, UPDATED = 256 };
enum { TABLE_IDS = BAGS * BAG, ALL_BAGS = TABLES * BAGS, ALL_IDS = ALL_BAGS * BAG };

typedef enum way { LOOKUP, JOINED, ANY, DETERMINISTIC, UPDATE, WAYS } way;
static const char *const way_names[WAYS] = {"lookup", "joined", "any", "deterministic", "update"};

/* What one request sends and gets back. Its values are small integers, so every sum is exact. */
typedef struct request {
    int32_t ids[TABLES][TABLE_IDS];
    float sums[ALL_BAGS][WIDTH];
} request;

static gpureduce_client *client;
static way chosen;
static size_t rows;
static gr_random seed;
static gpureduce_array tables[TABLES];
static gpureduce_job job; /* the request, unless that is `chains` */
static gpureduce_prepared *chains[TABLES];
static size_t chain_count;
static request *sent;
/* The worker goes round several requests, so that their rows do not stay in a cache. */
static request *known;
static size_t turn;

static float value_at(int table, int32_t row, int32_t col)
{
    return gr_problem_table_value(row + table, col);
}

/* Each table starts one row further on in the same values. */
static gpureduce_array rows_of(int table)
{
    static float *source;
    if (!source) {
        source = gr_bench_host_array(client, GPUREDUCE_F32, rows + TABLES, WIDTH).data;
        for (size_t i = 0; i < (rows + TABLES) * WIDTH; i++)
            source[i] = value_at(0, (int32_t)(i / WIDTH), (int32_t)(i % WIDTH));
    }
    return gpureduce_array_at(source + (size_t)table * WIDTH, GPUREDUCE_F32, rows, WIDTH);
}

static gpureduce_array open_table(int table)
{
    char name[32];
    gpureduce_array array = {0};
    snprintf(name, sizeof name, "bench-table-%d", table);
    if (gpureduce_open(client, name, &array) == GPUREDUCE_OK)
        return array;
    array = rows_of(table);
    gr_bench_require(gpureduce_put(client, name, &array, 0));
    gr_bench_require(gpureduce_open(client, name, &array));
    return array;
}

static gpureduce_array open_joined_table(void)
{
    gpureduce_array joined = {0};
    if (gpureduce_open(client, "bench-joined", &joined) == GPUREDUCE_OK)
        return joined;
    gpureduce_table_options options = {
        .size = sizeof options, .dtype = GPUREDUCE_F32, .width = WIDTH, .rows = TABLES * rows};
    gr_bench_require(gpureduce_table_new(client, "bench-joined", &options, &joined));
    gpureduce_array part = joined;
    part.rows = rows;
    for (int table = 0; table < TABLES; table++, part.offset += gr_problem_bytes(&part))
        gr_bench_copy(client, tables[table], part);
    return joined;
}

/* A lookup puts a bag's sums from all the tables side by side. */
static void draw_request(request *drawn)
{
    for (int table = 0; table < TABLES; table++)
        for (int e = 0; e < TABLE_IDS; e++) {
            int32_t id = (int32_t)gr_random_below(&seed, rows);
            drawn->ids[table][e] = chosen == JOINED ? table * (int32_t)rows + id : id;
            int bag = chosen == LOOKUP ? e / BAG * TABLES + table : table * BAGS + e / BAG;
            for (int32_t col = 0; col < WIDTH; col++)
                drawn->sums[bag][col] += value_at(table, id, col);
        }
}

static gpureduce_job lookup_job(void)
{
    gpureduce_job made = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    made.tables = tables;
    made.table_count = TABLES;
    made.index = gpureduce_array_at(sent->ids, GPUREDUCE_I32, ALL_IDS, 1);
    gpureduce_array lengths = gr_bench_host_array(client, GPUREDUCE_I32, TABLES, BAGS);
    for (int bag = 0; bag < ALL_BAGS; bag++)
        ((int32_t *)lengths.data)[bag] = BAG;
    made.lengths = lengths;
    made.out = gpureduce_array_at(sent->sums, GPUREDUCE_F32, BAGS, (size_t)TABLES * WIDTH);
    return made;
}

/* Sums `bags` bags of x, starting with the first of `table`. */
static gpureduce_job segment_job(gpureduce_array x, size_t table, size_t bags)
{
    static int32_t *offsets;
    if (!offsets) {
        offsets = gr_bench_host_array(client, GPUREDUCE_I32, ALL_BAGS + 1, 1).data;
        for (int32_t bag = 0; bag <= ALL_BAGS; bag++)
            offsets[bag] = bag * BAG;
    }
    gpureduce_job made = gpureduce_job_of(GPUREDUCE_SEGMENT, GPUREDUCE_SUM);
    made.flags = chosen == DETERMINISTIC ? GPUREDUCE_DETERMINISTIC : 0;
    made.x = x;
    made.gather = gpureduce_array_at(sent->ids[table], GPUREDUCE_I32, bags * BAG, 1);
    made.offsets = gpureduce_array_at(offsets, GPUREDUCE_I32, bags + 1, 1);
    made.out = gpureduce_array_at(sent->sums[table * BAGS], GPUREDUCE_F32, bags, WIDTH);
    return made;
}

static void prepare_chains(size_t steps)
{
    gpureduce_job jobs[TABLES];
    for (size_t table = 0; table < TABLES; table++)
        jobs[table] = segment_job(tables[table], table, BAGS);
    for (size_t first = 0; first < TABLES; first += steps)
        gr_bench_require(gpureduce_prepare(client, jobs + first, MIN(steps, TABLES - first),
                                           &chains[chain_count++]));
}

static gpureduce_job update_job(void)
{
    gpureduce_job made = gpureduce_job_of(GPUREDUCE_SET, GPUREDUCE_SUM);
    made.index = gpureduce_array_at(sent->ids, GPUREDUCE_I32, UPDATED, 1);
    made.x = gpureduce_array_at(sent->sums, GPUREDUCE_F32, UPDATED, WIDTH);
    return made;
}

/* The workers that look up beside it check that the rows keep their values. */
static void draw_update(int table)
{
    job.out = tables[table];
    for (int e = 0; e < UPDATED; e++) {
        int32_t id = sent->ids[0][e] = (int32_t)gr_random_below(&seed, rows);
        for (int32_t col = 0; col < WIDTH; col++)
            sent->sums[e][col] = value_at(table, id, col);
    }
}

void gr_workload_open(int count, char **arguments)
{
    while (count >= 3 && chosen < WAYS && strcmp(arguments[2], way_names[chosen]) != 0)
        chosen++;
    bool has_chains = chosen == ANY || chosen == DETERMINISTIC;
    if (chosen == WAYS || count != 3 + has_chains)
        gr_worker_fail("usage: bench-tables SEED ROWS WAY [STEPS]");
    seed = (gr_random){gr_worker_count(arguments[0])};
    rows = gr_worker_count(arguments[1]);
    known = gr_worker_allocate(ID_SETS * sizeof *known);
    for (int set = 0; set < ID_SETS; set++)
        draw_request(&known[set]);

    client = gr_bench_connect();
    sent = gr_bench_host_array(client, GPUREDUCE_I32, sizeof *sent / sizeof(int32_t), 1).data;
    for (int table = 0; table < TABLES; table++)
        tables[table] = open_table(table);
    if (has_chains)
        prepare_chains(gr_worker_count(arguments[3]));
    else if (chosen == JOINED)
        job = segment_job(open_joined_table(), 0, ALL_BAGS);
    else
        job = chosen == LOOKUP ? lookup_job() : update_job();
}

void gr_workload_vary(void)
{
    turn++;
    if (chosen == UPDATE)
        draw_update((int)(turn % TABLES));
    else
        memcpy(sent->ids, known[turn % ID_SETS].ids, sizeof sent->ids);
}

void gr_workload_request(void)
{
    gpureduce_ticket tickets[TABLES];
    size_t count = chain_count;
    if (!count)
        gr_bench_require(gpureduce_call(client, &job));
    for (size_t i = 0; i < count; i++)
        gr_bench_require(gpureduce_submit_run(chains[i], &tickets[i]));
    for (size_t i = 0; i < count; i++)
        gr_bench_require(gpureduce_wait(client, tickets[i], GPUREDUCE_FOREVER));
}

bool gr_workload_is_right(void)
{
    return chosen == UPDATE || gr_problem_same_floats(sent->sums[0], known[turn % ID_SETS].sums[0],
                                                      sizeof sent->sums / sizeof(float));
}

void gr_workload_close(void)
{
    gpureduce_close(client);
}
