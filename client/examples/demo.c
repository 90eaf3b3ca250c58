/* Runs three kinds of job and checks each against a plain loop: a scatter-add, a sum with its
 * prefix sums, and offsets computed from split sizes. */
#include "example.h"

#include <math.h>

static uint64_t seed = 1;
static int failures;

static void report(const char *what, bool right)
{
    printf("  %-5s %s\n", right ? "ok" : "WRONG", what);
    failures += !right;
}

static float *random_floats(gpureduce_client *client, uint64_t rows, uint64_t cols,
                            gpureduce_array *array)
{
    float *values = host_array(client, GPUREDUCE_F32, rows, cols, array);
    for (uint64_t i = 0; i < rows * cols; i++)
        values[i] = (float)draw(&seed, 1 << 24) / (1 << 24);
    return values;
}

/* Compares a sum of non-negative values with its exact result. A NaN is never close. */
static bool close_to(float got, double exact)
{
    return fabs(got - exact) <= 1e-5 * exact;
}

static void scatter_add(gpureduce_client *client)
{
    enum { EDGES = 16384, WIDTH = 64, NODES = 768 };
    static double exact[NODES * WIDTH];
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    const float *x = random_floats(client, EDGES, WIDTH, &job.x);
    int32_t *index = host_array(client, GPUREDUCE_I32, EDGES, 1, &job.index);
    const float *out = host_array(client, GPUREDUCE_F32, NODES, WIDTH, &job.out);
    for (int edge = 0; edge < EDGES; edge++)
        index[edge] = (int32_t)draw(&seed, NODES);
    check(gpureduce_call(client, &job));

    for (int i = 0; i < EDGES * WIDTH; i++)
        exact[index[i / WIDTH] * WIDTH + i % WIDTH] += x[i];
    bool right = true;
    for (int i = 0; i < NODES * WIDTH; i++)
        right = right && close_to(out[i], exact[i]);
    report("scatter-add 16,384 x 64 edge features into 768 nodes", right);
}

static void sum_and_scan(gpureduce_client *client)
{
    enum { COUNT = 4096 };
    static double before[COUNT + 1];
    gpureduce_job sum = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    const float *x = random_floats(client, COUNT, 1, &sum.x);
    for (int i = 0; i < COUNT; i++)
        before[i + 1] = before[i] + x[i];

    /* A small result needs no buffer: it comes back with the reply. */
    float total = 0;
    sum.out = gpureduce_array_at(&total, GPUREDUCE_F32, 1, 1);
    check(gpureduce_call(client, &sum));
    report("sum 4,096 floats", close_to(total, before[COUNT]));

    gpureduce_job scan = gpureduce_job_of(GPUREDUCE_SCAN, GPUREDUCE_SUM);
    scan.x = sum.x;
    const float *running = host_array(client, GPUREDUCE_F32, COUNT, 1, &scan.out);
    for (int exclusive = 0; exclusive <= 1; exclusive++) {
        scan.flags = exclusive ? GPUREDUCE_EXCLUSIVE : 0;
        check(gpureduce_call(client, &scan));
        bool right = true;
        for (int i = 0; i < COUNT; i++)
            right = right && close_to(running[i], before[i + 1 - exclusive]);
        report(exclusive ? "their exclusive prefix sums" : "their inclusive prefix sums", right);
    }
}

static bool offsets_are_right(const gpureduce_offsets_output *output, const int64_t *splits)
{
    const gpureduce_array *array = &output->array;
    int64_t total = 0;
    for (uint64_t i = 0; i < array->rows; i++) {
        total += i ? splits[i - 1] : 0;
        int64_t got = array->dtype == GPUREDUCE_I32 ? ((const int32_t *)array->data)[i]
                                                    : ((const int64_t *)array->data)[i];
        if (got != total * (int64_t)output->stride)
            return false;
    }
    return true;
}

static void split_offsets(gpureduce_client *client)
{
    enum { SPLITS = 16, OUTPUTS = 4, ALIGN = 128, BAD = 11 };
    static const uint64_t strides[OUTPUTS] = {1, 1, 7168, 4096};
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_OFFSETS, GPUREDUCE_SUM);
    job.align = ALIGN;
    int64_t *splits = host_array(client, GPUREDUCE_I64, SPLITS, 1, &job.x);
    for (int i = 0; i < SPLITS; i++)
        splits[i] = (int64_t)draw(&seed, 8) * ALIGN;
    for (int k = 0; k < OUTPUTS; k++) {
        job.outputs[k].stride = strides[k];
        job.outputs[k].leading_zero = 1;
        host_array(client, k ? GPUREDUCE_I64 : GPUREDUCE_I32, SPLITS + 1, 1, &job.outputs[k].array);
    }
    gpureduce_prepared *prepared = NULL;
    check(gpureduce_prepare(client, &job, 1, &prepared));

    splits[BAD] = 200;
    bool refused =
        gpureduce_run(prepared) == GPUREDUCE_BAD_DATA && gpureduce_last_fault()->position == BAD;
    report("refuse a split that is not aligned", refused);
    if (refused)
        printf("        (%s)\n", gpureduce_last_error());

    splits[BAD] = 256;
    check(gpureduce_run(prepared));
    bool right = true;
    for (int k = 0; k < OUTPUTS; k++)
        right = right && offsets_are_right(&job.outputs[k], splits);
    report("turn 16 splits into offsets with strides 1, 1, 7168 and 4096", right);
}

int main(void)
{
    gpureduce_client *client = NULL;
    gpureduce_info info = {.size = sizeof info};
    check(gpureduce_connect(NULL, &client));
    check(gpureduce_get_info(client, &info));
    printf("gpureduced %s, %s back end on %s (%s)\n", info.version, info.backend, info.device,
           info.reason);
    scatter_add(client);
    sum_and_scan(client);
    split_offsets(client);
    gpureduce_close(client);
    return failures ? 1 : 0;
}
