/* MPI ranks add their records into one table on each host, through that host's daemon. One rank of
 * each host then joins the tables, so only one table for each host crosses the network.
 *
 *     mpicc mpi_totals.c $(pkg-config --cflags --libs gpureduce) && mpiexec -n 8 ./a.out
 */
#include "example.h"

#include <inttypes.h>
#include <mpi.h>
#include <string.h>
#include <sys/random.h>

enum { KEYS = 1000, RECORDS = 10000, BATCHES = 10, MAX_AMOUNT = 1000000, NAME_SIZE = 48 };

typedef struct record {
    int32_t key;
    int64_t amount;
} record;

static record next_record(uint64_t *seed)
{
    int32_t key = (int32_t)draw(seed, KEYS);
    return (record){key, draw(seed, MAX_AMOUNT)};
}

/* Gives every rank the same name, which no other run uses. */
static void agree_on_name(char name[NAME_SIZE])
{
    uint64_t run = 0;
    if (getrandom(&run, sizeof run, 0) < 0) {
        perror("getrandom");
        exit(1);
    }
    MPI_Bcast(&run, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    snprintf(name, NAME_SIZE, "example-totals-%016" PRIx64, run);
}

/* Opens the host's table, and returns whether this rank made it. Of the ranks that share a daemon,
 * exactly one does. That needs no knowledge of where the ranks run, so it also holds where a host
 * has a daemon for each GPU. */
static bool open_table(gpureduce_client *client, const char *name, gpureduce_array *table)
{
    gpureduce_array zeros = gpureduce_array_at(NULL, GPUREDUCE_I64, KEYS, 1);
    gpureduce_status made = gpureduce_put(client, name, &zeros, GPUREDUCE_IF_ABSENT);
    if (made != GPUREDUCE_EXISTS)
        check(made);
    check(gpureduce_open(client, name, table));
    return made == GPUREDUCE_OK;
}

static void add_records(gpureduce_client *client, int rank, const gpureduce_array *table)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.flags = GPUREDUCE_ACCUMULATE;
    job.out = *table;
    int32_t *keys = host_array(client, GPUREDUCE_I32, RECORDS, 1, &job.index);
    int64_t *amounts = host_array(client, GPUREDUCE_I64, RECORDS, 1, &job.x);
    uint64_t seed = (uint64_t)rank;
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < RECORDS; i++) {
            record next = next_record(&seed);
            keys[i] = next.key;
            amounts[i] = next.amount;
        }
        check(gpureduce_call(client, &job));
    }
}

/* Adds up every rank's records again in a plain loop, and compares. */
static bool is_right(const int64_t totals[KEYS], int ranks)
{
    int64_t expected[KEYS] = {0};
    for (int rank = 0; rank < ranks; rank++) {
        uint64_t seed = (uint64_t)rank;
        for (int i = 0; i < BATCHES * RECORDS; i++) {
            record next = next_record(&seed);
            expected[next.key] += next.amount;
        }
    }
    return memcmp(totals, expected, sizeof expected) == 0;
}

/* Sums the hosts' tables. The first of the leaders reports, and returns whether the sum is right.
 */
static bool join(const int64_t table[KEYS], MPI_Comm leaders, int ranks)
{
    int64_t totals[KEYS];
    int leader = 0;
    int daemons = 0;
    MPI_Comm_rank(leaders, &leader);
    MPI_Comm_size(leaders, &daemons);
    MPI_Reduce(table, totals, KEYS, MPI_INT64_T, MPI_SUM, 0, leaders);
    if (leader != 0)
        return true;
    bool right = is_right(totals, ranks);
    printf("ranks: %d, daemons: %d, records: %lld: %s\n", ranks, daemons,
           (long long)ranks * BATCHES * RECORDS, right ? "all right" : "WRONG");
    return right;
}

int main(int argc, char **argv)
{
    int rank = 0;
    int ranks = 0;
    char name[NAME_SIZE];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    agree_on_name(name);

    gpureduce_client *client = NULL;
    gpureduce_array table;
    MPI_Comm leaders = MPI_COMM_NULL;
    check(gpureduce_connect(NULL, &client));
    bool leads = open_table(client, name, &table);
    MPI_Comm_split(MPI_COMM_WORLD, leads ? 0 : MPI_UNDEFINED, rank, &leaders);

    add_records(client, rank, &table);
    /* A call returns once its job has taken effect, so after this every table is complete. */
    MPI_Barrier(MPI_COMM_WORLD);

    bool right = true;
    if (leads) {
        int64_t local[KEYS];
        check(gpureduce_get(client, &table, local, 0));
        check(gpureduce_remove(client, name));
        right = join(local, leaders, ranks);
        MPI_Comm_free(&leaders);
    }
    gpureduce_close(client);
    MPI_Finalize();
    return right ? 0 : 1;
}
