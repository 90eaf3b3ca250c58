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

enum { OPERATION, OPERATOR, PER, DTYPE, FLAG, EXTRAS, FORM, DIMENSIONS };
enum { WITH_INDEX = 1, WITH_LENGTHS = 2, WITH_RANGE = 4, WITH_OUTPUTS = 8, ALL_EXTRAS = 15 };
/* Whether and where the job has a table. */
enum { PLAIN, POOLED, POOLED_WITH_WEIGHTS, KEYED_X, KEYED_X_COUNTED, KEYED_OUT };
enum { ROWS = 4, BUFFER_BYTES = 4096 };

typedef struct peer {
    gpureduce_client *client;
    gpureduce_buffer *zeros, *ones, *out, *count, *device;
    gpureduce_array keyed;
} peer;

static peer connect_to(const char *socket)
{
    peer self = {0};
    gpureduce_options options = {.size = sizeof options, .socket = socket};
    if (gpureduce_connect(&options, &self.client) ||
        gpureduce_buffer_new(self.client, GPUREDUCE_HOST, BUFFER_BYTES, &self.zeros) ||
        gpureduce_buffer_new(self.client, GPUREDUCE_HOST, BUFFER_BYTES, &self.ones) ||
        gpureduce_buffer_new(self.client, GPUREDUCE_HOST, BUFFER_BYTES, &self.out) ||
        gpureduce_buffer_new(self.client, GPUREDUCE_HOST, BUFFER_BYTES, &self.count) ||
        gpureduce_buffer_new(self.client, GPUREDUCE_DEVICE, BUFFER_BYTES, &self.device))
        errx(1, "%s", gpureduce_last_error());
    gpureduce_table_options table = {sizeof table, GPUREDUCE_KEYED, GPUREDUCE_F32, 1, 0, 0};
    gpureduce_status status = gpureduce_table_new(self.client, "sweep", &table, &self.keyed);
    /* A daemon without tables must refuse their jobs whatever array stands in for one. */
    if (status == GPUREDUCE_UNSUPPORTED)
        self.keyed = gpureduce_array_in(self.device, 0, GPUREDUCE_F32, 0, 1);
    else if (status)
        errx(1, "%s", gpureduce_last_error());
    int32_t *ones = gpureduce_buffer_data(self.ones);
    for (int row = 0; row < ROWS; row++)
        ones[row] = 1;
    return self;
}

static void give_table(const peer *self, unsigned form, gpureduce_job *job, gpureduce_array *table)
{
    *table = gpureduce_array_in(self->device, 0, job->x.dtype, job->x.rows, job->x.cols);
    job->x = form == KEYED_X || form == KEYED_X_COUNTED ? self->keyed : (gpureduce_array){0};
    if (form == POOLED || form == POOLED_WITH_WEIGHTS) {
        job->tables = table;
        job->table_count = 1;
    }
    if (form == POOLED_WITH_WEIGHTS)
        job->weights = gpureduce_array_in(self->zeros, 0, GPUREDUCE_F32, ROWS, 1);
    if (form == KEYED_X_COUNTED)
        job->count = gpureduce_array_in(self->count, 0, GPUREDUCE_I64, 1, 1);
    if (form == KEYED_OUT)
        job->out = self->keyed;
}

static gpureduce_status try_job(const peer *self, const unsigned choice[DIMENSIONS])
{
    gpureduce_job job = gpureduce_job_of(choice[OPERATION], choice[OPERATOR]);
    job.per = choice[PER];
    job.flags = choice[FLAG] ? 1U << (choice[FLAG] - 1) : 0;
    job.x = gpureduce_array_in(self->zeros, 0, choice[DTYPE], ROWS,
                               choice[DTYPE] == GPUREDUCE_INT4 ? 2 : 1);
    gpureduce_array table;
    if (choice[FORM] != PLAIN)
        give_table(self, choice[FORM], &job, &table);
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
    else if (choice[FORM] != KEYED_OUT)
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
    unsigned max[DIMENSIONS] = {[EXTRAS] = ALL_EXTRAS, [FORM] = KEYED_OUT};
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
