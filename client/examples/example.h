/* Helpers for the longer examples: exiting on an error, random numbers, and forked workers. */
#ifndef GPUREDUCE_EXAMPLE_H
#define GPUREDUCE_EXAMPLE_H

#include <gpureduce/client.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static inline void check(gpureduce_status status)
{
    if (status == GPUREDUCE_OK)
        return;
    fprintf(stderr, "%s: %s\n", gpureduce_status_name(status), gpureduce_last_error());
    exit(1);
}

/* Makes an array in host memory, and returns the address of its first element. */
static inline void *host_array(gpureduce_client *client, gpureduce_dtype dtype, uint64_t rows,
                               uint64_t cols, gpureduce_array *array)
{
    check(gpureduce_array_new(client, GPUREDUCE_HOST, dtype, rows, cols, array));
    return array->data;
}

/* Returns the next number below `limit` from a repeatable pseudo-random sequence. */
static inline uint32_t draw(uint64_t *state, uint32_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * limit >> 32);
}

/* Runs `work` in `count` child processes at once, and returns whether it succeeded in all of them.
 * Each child uses the client that it inherits, which opens its own connection on first use. */
static inline bool in_workers(int count, gpureduce_client *client, const gpureduce_array *shared,
                              bool (*work)(int, gpureduce_client *, const gpureduce_array *))
{
    bool good = true;
    fflush(NULL);
    for (int worker = 0; worker < count; worker++) {
        pid_t pid = fork();
        if (pid == 0)
            _exit(work(worker, client, shared) ? 0 : 1);
        good = good && pid > 0;
    }
    for (int status = 0; wait(&status) > 0;)
        good = good && status == 0;
    return good;
}

#endif
