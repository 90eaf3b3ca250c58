/* A benchmark: the loop thread's time for one small job over rings, with a back end that does
 * nothing. The clients run on the same thread, untimed, so no cache line changes cores.
 *
 *     server-loop-cost [CLIENTS]
 */
#include "tests/server/mock.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_CLIENTS = 256, ROUNDS = 20001 };

static int compare(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

int main(int argc, char **argv)
{
    static peer peers[MAX_CLIENTS];
    static gpureduce_job jobs[MAX_CLIENTS];
    static uint64_t times[ROUNDS];
    long clients = argc > 1 ? strtol(argv[1], NULL, 10) : 12;
    if (clients < 1 || clients > MAX_CLIENTS) {
        fprintf(stderr, "usage: server-loop-cost [1 to %d clients]\n", MAX_CLIENTS);
        return 2;
    }
    mock_start(NULL);
    mock.instant = true;
    for (long i = 0; i < clients; i++) {
        peer_open(&peers[i], true);
        jobs[i] = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
        jobs[i].x = peer_array(&peers[i], 4096);
        jobs[i].out = gpureduce_array_at(NULL, GPUREDUCE_I64, 1, 1);
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (long i = 0; i < clients; i++)
            peer_send(&peers[i],
                      (gr_request){.method = GR_METHOD_JOB, .jobs = &jobs[i], .job_count = 1}, -1);
        uint64_t began = uv_hrtime();
        for (size_t goal = mock.polled_count + (size_t)clients; mock.polled_count < goal;)
            gr_server_spin(server);
        times[round] = uv_hrtime() - began;
        gr_reply reply;
        for (long i = 0; i < clients; i++)
            if (!peer_receive(&peers[i], &reply) || reply.status != GPUREDUCE_OK)
                return 1;
    }
    qsort(times, ROUNDS, sizeof *times, compare);
    uint64_t median = times[ROUNDS / 2];
    printf("%ld clients: %.0f ns a request\n", clients, (double)median / (double)clients);
    mock_stop(peers, (size_t)clients);
    return 0;
}
