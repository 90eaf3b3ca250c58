/* A user's program: prints the scatter-add of 1, 2, 4 by the index 1, 0, 1. */
#include <gpureduce/client.h>

#include <stdio.h>
#include <string.h>

int main(void)
{
    static const float values[] = {1, 2, 4};
    static const int32_t index[] = {1, 0, 1};
    float sums[2] = {0};
    gpureduce_client *client = NULL;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.out = gpureduce_array_at(sums, GPUREDUCE_F32, 2, 1);

    int failed = gpureduce_connect(NULL, &client) ||
                 gpureduce_array_new(client, GPUREDUCE_HOST, GPUREDUCE_F32, 3, 1, &job.x) ||
                 gpureduce_array_new(client, GPUREDUCE_HOST, GPUREDUCE_I32, 3, 1, &job.index);
    if (!failed) {
        memcpy(job.x.data, values, sizeof values);
        memcpy(job.index.data, index, sizeof index);
        failed = gpureduce_call(client, &job) != GPUREDUCE_OK;
    }
    if (failed)
        fprintf(stderr, "%s\n", gpureduce_last_error());
    else
        printf("%g %g\n", sums[0], sums[1]);
    gpureduce_close(client);
    return failed;
}
