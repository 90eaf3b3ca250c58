/* Forked workers look up and sum bags of rows from one embedding table. The table is a named array,
 * so the device holds a single copy of it. */
#include "example.h"

enum { ROWS = 10000, WIDTH = 64, BAGS = 32, BAG_SIZE = 8, WORKERS = 4, REQUESTS = 20 };

static const char name[] = "example-table";

/* The table holds whole numbers, so that their sums are exact in any order. */
static float table_value(int row, int column)
{
    return (float)((row * 7 + column * 3) % 101);
}

static bool pooled_rightly(const int32_t *ids, const float *pooled)
{
    for (int i = 0; i < BAGS * WIDTH; i++) {
        float sum = 0;
        for (int k = 0; k < BAG_SIZE; k++)
            sum += table_value(ids[i / WIDTH * BAG_SIZE + k], i % WIDTH);
        if (pooled[i] != sum)
            return false;
    }
    return true;
}

static bool look_up(int worker, gpureduce_client *client, const gpureduce_array *table)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SEGMENT, GPUREDUCE_SUM);
    job.x = *table;
    int32_t *ids = host_array(client, GPUREDUCE_I32, BAGS * BAG_SIZE, 1, &job.gather);
    int32_t *lengths = host_array(client, GPUREDUCE_I32, BAGS, 1, &job.lengths);
    const float *pooled = host_array(client, GPUREDUCE_F32, BAGS, WIDTH, &job.out);
    for (int bag = 0; bag < BAGS; bag++)
        lengths[bag] = BAG_SIZE;

    /* The job is validated once. Each run reads the ids as they are at that time. */
    gpureduce_prepared *lookup = NULL;
    check(gpureduce_prepare(client, &job, 1, &lookup));
    uint64_t seed = (uint64_t)worker;
    for (int request = 0; request < REQUESTS; request++) {
        for (int i = 0; i < BAGS * BAG_SIZE; i++)
            ids[i] = (int32_t)draw(&seed, ROWS);
        check(gpureduce_run(lookup));
        if (!pooled_rightly(ids, pooled))
            return false;
    }
    return true;
}

int main(void)
{
    static float values[ROWS * WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++)
        values[i] = table_value(i / WIDTH, i % WIDTH);

    gpureduce_client *client = NULL;
    gpureduce_array table = gpureduce_array_at(values, GPUREDUCE_F32, ROWS, WIDTH);
    check(gpureduce_connect(NULL, &client));
    check(gpureduce_put(client, name, &table, 0));
    check(gpureduce_open(client, name, &table));

    bool right = in_workers(WORKERS, client, &table, look_up);
    printf("%d workers pooled %d bags from one table: %s\n", WORKERS, WORKERS * REQUESTS * BAGS,
           right ? "all right" : "WRONG");
    check(gpureduce_remove(client, name));
    gpureduce_close(client);
    return right ? 0 : 1;
}
