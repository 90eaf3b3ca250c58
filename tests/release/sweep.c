/* release-sweep SOCKET RELEASED-SOCKET OPERATION OPERATOR PER DTYPE FLAG
 *
 * Tries a small job for every combination of numbers up to those given, with several sets of
 * operands. Each job that the first daemon runs is also sent to the second, and gets a line of its
 * five numbers, the second daemon's status and the message. Flag N is bit N - 1, and 0 is none.
 */
#include <gpureduce/client.h>

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { OPERATION, OPERATOR, PER, DTYPE, FLAG, EXTRAS, DIMENSIONS };
enum { WITH_INDEX = 1, WITH_LENGTHS = 2, WITH_RANGE = 4, WITH_OUTPUTS = 8, ALL_EXTRAS = 15 };
enum { ROWS = 4, BUFFER_BYTES = 4096 };

typedef struct peer {
    gpureduce_client *client;
    gpureduce_buffer *zeros, *ones, *out;
} peer;

static peer connect_to(const char *socket)
{
    peer self = {0};
    gpureduce_options options = {.size = sizeof options, .socket = socket};
    if (gpureduce_connect(&options, &self.client) ||
        gpureduce_buffer_new(self.client, GPUREDUCE_HOST, BUFFER_BYTES, &self.zeros) ||
        gpureduce_buffer_new(self.client, GPUREDUCE_HOST, BUFFER_BYTES, &self.ones) ||
        gpureduce_buffer_new(self.client, GPUREDUCE_HOST, BUFFER_BYTES, &self.out))
        errx(1, "%s", gpureduce_last_error());
    int32_t *ones = gpureduce_buffer_data(self.ones);
    for (int row = 0; row < ROWS; row++)
        ones[row] = 1;
    return self;
}

static gpureduce_status try_job(const peer *self, const unsigned choice[DIMENSIONS])
{
    gpureduce_job job = gpureduce_job_of(choice[OPERATION], choice[OPERATOR]);
    job.per = choice[PER];
    job.flags = choice[FLAG] ? 1U << (choice[FLAG] - 1) : 0;
    job.x = gpureduce_array_in(self->zeros, 0, choice[DTYPE], ROWS, 1);
    if (choice[EXTRAS] & WITH_INDEX)
        job.index = gpureduce_array_in(self->ones, 0, GPUREDUCE_I32, ROWS, 1);
    if (choice[EXTRAS] & WITH_LENGTHS)
        job.lengths = gpureduce_array_in(self->ones, 0, GPUREDUCE_I32, ROWS, 1);
    if (choice[EXTRAS] & WITH_RANGE)
        job.hi = 1;

    gpureduce_array out = {.buffer = self->out};
    gpureduce_status status = gpureduce_job_output(&job, ROWS, &out);
    if (status)
        return status;
    if (choice[EXTRAS] & WITH_OUTPUTS)
        job.outputs[0] = (gpureduce_offsets_output){.array = out, .leading_zero = 1};
    else
        job.out = out;
    return gpureduce_call(self->client, &job);
}

/* Counts up as an odometer does, and gives false after the last combination. */
static bool advance(unsigned choice[DIMENSIONS], const unsigned max[DIMENSIONS])
{
    for (int i = 0; i < DIMENSIONS; i++) {
        if (++choice[i] <= max[i])
            return true;
        choice[i] = 0;
    }
    return false;
}

int main(int argc, char **argv)
{
    if (argc != 3 + EXTRAS)
        errx(2, "usage: release-sweep SOCKET RELEASED-SOCKET OPERATION OPERATOR PER DTYPE FLAG");
    unsigned max[DIMENSIONS] = {[EXTRAS] = ALL_EXTRAS};
    for (int i = 0; i < EXTRAS; i++)
        max[i] = (unsigned)strtoul(argv[3 + i], NULL, 10);

    peer today = connect_to(argv[1]);
    peer released = connect_to(argv[2]);
    unsigned choice[DIMENSIONS] = {0};
    do {
        if (try_job(&today, choice) != GPUREDUCE_OK)
            continue;
        gpureduce_status status = try_job(&released, choice);
        for (int i = 0; i < EXTRAS; i++)
            printf("%u\t", choice[i]);
        printf("%s\t%s\n", gpureduce_status_name(status), status ? gpureduce_last_error() : "");
    } while (advance(choice, max));
    gpureduce_close(today.client);
    gpureduce_close(released.client);
    return 0;
}
