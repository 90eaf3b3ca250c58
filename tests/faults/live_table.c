/* The table's keys come in groups, and every write treats all the keys of a group alike. A reader
 * that finds two different values in one group has therefore seen half of a write. */
#include "tests/faults/live_table.h"

#include "proto/base/error.h"

#include <err.h>
#include <inttypes.h>
#include <string.h>

enum {
    ENTRIES = GR_LIVE_GROUPS * GR_LIVE_KEYS,
    GROUP_VALUES = GR_LIVE_KEYS * GR_LIVE_WIDTH,
    /* Clients meet in the few hot groups, and the others make the table grow. */
    HOT_GROUPS = 8,
    ALL_GROUPS = 1 << 13
};

static gpureduce_array draw_keys(gr_random *random, gr_live_arrays *arrays)
{
    for (size_t first = 0; first < ENTRIES; first += GR_LIVE_KEYS) {
        uint64_t group =
            gr_random_below(random, gr_random_below(random, 4) ? ALL_GROUPS : HOT_GROUPS);
        gr_random keys = {group};
        for (size_t i = 0; i < GR_LIVE_KEYS; i++)
            arrays->keys[first + i] = gr_random_next(&keys) << 16 | group;
    }
    return gpureduce_array_at(arrays->keys, GPUREDUCE_I64, ENTRIES, 1);
}

static gpureduce_array rows_of(gr_live_arrays *arrays)
{
    return gpureduce_array_at(arrays->rows, GPUREDUCE_F32, ENTRIES, GR_LIVE_WIDTH);
}

static gpureduce_status write_groups(gpureduce_client *client, gr_random *random,
                                     gr_live_arrays *arrays, gpureduce_operation operation,
                                     const gpureduce_array *table)
{
    float value = (float)gr_random_between(random, -9, 9);
    for (size_t i = 0; i < (size_t)ENTRIES * GR_LIVE_WIDTH; i++)
        arrays->rows[i] = value;
    gpureduce_job job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    job.index = draw_keys(random, arrays);
    job.out = *table;
    if (operation == GPUREDUCE_DELETE)
        job.flags = GPUREDUCE_SKIP_INVALID;
    else
        job.x = rows_of(arrays);
    return gpureduce_call(client, &job);
}

static gpureduce_status check_groups(gpureduce_client *client, gr_random *random,
                                     gr_live_arrays *arrays, const gpureduce_array *table)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.flags = GPUREDUCE_ZERO_INVALID;
    job.tables = table;
    job.table_count = 1;
    job.index = draw_keys(random, arrays);
    job.out = rows_of(arrays);
    memset(arrays->rows, 0xff, sizeof arrays->rows);
    TRY(gpureduce_call(client, &job));
    for (size_t i = 0; i < (size_t)ENTRIES * GR_LIVE_WIDTH; i++) {
        float first = arrays->rows[i - i % GROUP_VALUES];
        if (arrays->rows[i] != first)
            errx(1, "wrong answer: key %" PRIx64 " has %g, but the first of its group has %g",
                 arrays->keys[i / GR_LIVE_WIDTH], arrays->rows[i], first);
    }
    return GPUREDUCE_OK;
}

gpureduce_status gr_live_table_exercise(gpureduce_client *client, gr_random *random,
                                        gr_live_arrays *arrays)
{
    static const gpureduce_operation writes[] = {GPUREDUCE_SET, GPUREDUCE_ADD, GPUREDUCE_DELETE};
    gpureduce_table_options options = {.size = sizeof options,
                                       .flags = GPUREDUCE_KEYED | GPUREDUCE_IF_ABSENT,
                                       .dtype = GPUREDUCE_F32,
                                       .width = GR_LIVE_WIDTH};
    gpureduce_array table;
    gpureduce_status status = gpureduce_table_new(client, "live", &options, &table);
    TRY(status == GPUREDUCE_EXISTS ? gpureduce_open(client, "live", &table) : status);
    status = GPUREDUCE_OK;
    for (size_t i = 0; i < sizeof writes / sizeof *writes && status == GPUREDUCE_OK; i++) {
        status = write_groups(client, random, arrays, writes[i], &table);
        status = status ? status : check_groups(client, random, arrays, &table);
    }
    gpureduce_buffer_free(table.buffer);
    return status;
}
