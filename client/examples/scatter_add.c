/* Adds the features of 16,384 edges into the 768 nodes that they lead to. */
#include <gpureduce/client.h>

#include <stdio.h>

enum { EDGES = 16384, WIDTH = 64, NODES = 768 };

static int fail(void)
{
    fprintf(stderr, "%s\n", gpureduce_last_error());
    return 1;
}

int main(void)
{
    gpureduce_client *client;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    if (gpureduce_connect(NULL, &client) ||
        gpureduce_array_new(client, GPUREDUCE_HOST, GPUREDUCE_F32, EDGES, WIDTH, &job.x) ||
        gpureduce_array_new(client, GPUREDUCE_HOST, GPUREDUCE_I32, EDGES, 1, &job.index) ||
        gpureduce_array_new(client, GPUREDUCE_HOST, GPUREDUCE_F32, NODES, WIDTH, &job.out))
        return fail();
    for (int i = 0; i < EDGES * WIDTH; i++)
        ((float *)job.x.data)[i] = (float)(i % WIDTH);
    for (int edge = 0; edge < EDGES; edge++)
        ((int32_t *)job.index.data)[edge] = edge % NODES;
    if (gpureduce_call(client, &job))
        return fail();
    printf("node 0, feature 3: %g\n", ((float *)job.out.data)[3]); /* 22 edges add 3 each: 66. */
    gpureduce_close(client);
    return 0;
}
