/* bench-client SEED PROBLEM ELEMENTS WAY [CONNECTIONS]: a worker that uses the daemon.
 *
 * WAY says where the data is and how the job is sent:
 *   host      in host buffers, by gpureduce_call()
 *   socket    the same without rings
 *   prepared  the same by gpureduce_run()
 *   device    in device buffers; the copies that change the input and check the output are untimed
 *   core      not sent: a plain loop does the job
 * With several connections, a request is one job on each, all in flight together. The first
 * "lookup" worker names the table, and the others open it.
 */
#include "tests/bench/requests/problem.h"
#include "tests/bench/requests/worker.h"

#include <gpureduce/client.h>
#include <string.h>

typedef enum way { HOST, SOCKET, PREPARED, DEVICE, CORE } way;

typedef struct connection {
    gpureduce_client *client;
    gr_problem problem;
    gpureduce_job job; /* the problem's, with its arrays where `chosen` puts them */
    gpureduce_prepared *prepared;
    gpureduce_ticket ticket;
    float sum; /* comes back with the reply */
} connection;

static const char table_name[] = "bench-table";
static const size_t table_bytes = sizeof(float) * GR_PROBLEM_TABLE_ROWS * GR_PROBLEM_WIDTH;

static way chosen;
static connection *connections;
static size_t connection_count;

static void require(gpureduce_status status)
{
    if (status != GPUREDUCE_OK)
        gr_worker_fail("%s: %s", gpureduce_status_name(status), gpureduce_last_error());
}

static void *allocate(void *context, size_t bytes)
{
    connection *self = context;
    gpureduce_buffer *buffer = NULL;
    if (bytes == sizeof self->sum)
        return &self->sum;
    if (chosen == CORE)
        return gr_worker_allocate(bytes);
    require(gpureduce_buffer_new(self->client, GPUREDUCE_HOST, bytes, &buffer));
    return gpureduce_buffer_data(buffer);
}

static gpureduce_array private_table(void)
{
    float *table = gr_worker_allocate(table_bytes);
    gr_problem_fill_table(table);
    return gpureduce_array_at(table, GPUREDUCE_F32, GR_PROBLEM_TABLE_ROWS, GR_PROBLEM_WIDTH);
}

static gpureduce_array named_table(gpureduce_client *client)
{
    gpureduce_array table = {0};
    if (gpureduce_open(client, table_name, &table) == GPUREDUCE_OK)
        return table;
    gpureduce_array source = private_table();
    require(gpureduce_put(client, table_name, &source, 0));
    require(gpureduce_open(client, table_name, &table));
    return table;
}

static void copy(connection *self, const gpureduce_array *to, const gpureduce_array *from)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = *from;
    job.out = *to;
    require(gpureduce_call(self->client, &job));
}

static void move_to_device(connection *self, gpureduce_array *array)
{
    gpureduce_array host = *array;
    if (!host.data || host.data == &self->sum)
        return;
    require(gpureduce_array_new(self->client, GPUREDUCE_DEVICE, host.dtype, host.rows, host.cols,
                                array));
    copy(self, array, &host);
}

static void open_connection(connection *self, const char *name, size_t elements, uint64_t seed)
{
    gpureduce_options options = {.size = sizeof options};
    options.flags = GPUREDUCE_NO_RECONNECT | (chosen == SOCKET ? GPUREDUCE_NO_RINGS : 0);
    if (chosen != CORE)
        require(gpureduce_connect(&options, &self->client));
    gr_problem_open(&self->problem, name, elements, seed, allocate, self);
    if (self->problem.job.gather.dtype)
        self->problem.job.x = chosen == CORE ? private_table() : named_table(self->client);
    self->job = self->problem.job;
    if (chosen == PREPARED)
        require(gpureduce_prepare(self->client, &self->job, 1, &self->prepared));
    if (chosen == DEVICE) {
        move_to_device(self, &self->job.x);
        move_to_device(self, &self->job.index);
        move_to_device(self, &self->job.gather);
        move_to_device(self, &self->job.offsets);
        move_to_device(self, &self->job.out);
    }
}

static way find_way(const char *name)
{
    static const char *const names[] = {"host", "socket", "prepared", "device", "core"};
    for (int i = HOST; i <= CORE; i++)
        if (strcmp(name, names[i]) == 0)
            return (way)i;
    gr_worker_fail("the way is %s, but it must be host, socket, prepared, device or core", name);
}

void gr_workload_open(int count, char **arguments)
{
    if (count < 4 || count > 5)
        gr_worker_fail("usage: bench-client SEED PROBLEM ELEMENTS WAY [CONNECTIONS]");
    chosen = find_way(arguments[3]);
    connection_count = count == 5 ? gr_worker_count(arguments[4]) : 1;
    if (connection_count > 1 && chosen != HOST && chosen != SOCKET)
        gr_worker_fail("several connections need the way host or socket, not %s", arguments[3]);
    connections = gr_worker_allocate(connection_count * sizeof *connections);
    for (size_t i = 0; i < connection_count; i++)
        open_connection(&connections[i], arguments[1], gr_worker_count(arguments[2]),
                        gr_worker_count(arguments[0]) * connection_count + i);
}

void gr_workload_vary(void)
{
    for (size_t i = 0; i < connection_count; i++)
        gr_problem_vary(&connections[i].problem);
    if (chosen != DEVICE)
        return;
    const gpureduce_job *host = &connections->problem.job;
    if (host->gather.dtype)
        copy(connections, &connections->job.gather, &host->gather);
    else
        copy(connections, &connections->job.x, &host->x);
}

void gr_workload_request(void)
{
    connection *end = connections + connection_count;
    if (chosen == CORE) {
        gr_problem_loop(&connections->problem);
    } else if (chosen == PREPARED) {
        require(gpureduce_run(connections->prepared));
    } else if (connection_count == 1) {
        require(gpureduce_call(connections->client, &connections->job));
    } else {
        for (connection *each = connections; each < end; each++)
            require(gpureduce_submit(each->client, &each->job, &each->ticket));
        for (connection *each = connections; each < end; each++)
            require(gpureduce_wait(each->client, each->ticket, GPUREDUCE_FOREVER));
    }
}

bool gr_workload_is_right(void)
{
    if (connections->job.out.buffer)
        copy(connections, &connections->problem.job.out, &connections->job.out);
    for (size_t i = 0; i < connection_count; i++)
        if (!gr_problem_is_solved(&connections[i].problem))
            return false;
    return true;
}

void gr_workload_close(void)
{
    for (size_t i = 0; i < connection_count && chosen != CORE; i++)
        gpureduce_close(connections[i].client);
}
