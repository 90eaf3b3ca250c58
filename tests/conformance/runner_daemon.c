/* Runs trials on a private daemon, through libgpureduce.
 *
 * Each thread has a few connections. It first puts every trial's data in place and only then
 * submits them all, so that they wait in the daemon together and can share a launch.
 */
#include "tests/conformance/runner.h"
#include "tests/support/client.h"
#include "tests/support/fields.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { CLIENTS = 3, MAX_EXPECTATIONS = 8, PATIENCE_MS = 100000 };

const char gr_runner_usage[] = "  -- WORDS...       flags for the daemon, or:\n"
                               "     --no-rings     keep every frame on the socket\n"
                               "     --some NAME    this counter must end above zero\n"
                               "     --none NAME    this counter must end at zero\n";

/* The image has a copy in `host` and one in `device`, and each array uses one of them. `staging`
 * has the device's copy on its way there, and then again on its way back. */
typedef struct lane {
    gpureduce_client *client;
    gpureduce_buffer *host, *device, *staging;
    gpureduce_array plan;
    gpureduce_prepared *prepared;
    gpureduce_job job;
    gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    gpureduce_ticket ticket; /* 0 if the trial ended before it was submitted */
} lane;

struct gr_runner {
    gpureduce_client *clients[CLIENTS];
    lane lanes[GR_MAX_LANES];
};

static gr_test_daemon server;
static uint32_t connection_flags = GPUREDUCE_NO_RECONNECT;
static struct {
    const char *counter;
    bool positive;
} expectations[MAX_EXPECTATIONS];

/* For a step that no data can fail. */
static void must(gr_trial *trial, gpureduce_status status, const char *step)
{
    if (status == GPUREDUCE_OK)
        return;
    gr_trial_complain(trial, "%s gave %s: %s", step, gpureduce_status_name(status),
                      gpureduce_last_error());
    gr_abandon_process(trial);
}

/* Records the outcome of a step of the trial's own, and returns whether it succeeded. */
static bool record(gr_trial *trial, gpureduce_status status, const char *step)
{
    trial->status = status;
    if (status == GPUREDUCE_BAD_DATA)
        trial->fault = *gpureduce_last_fault();
    else if (status >= GPUREDUCE_TIMEOUT && status <= GPUREDUCE_PROTOCOL)
        must(trial, status, step);
    else if (status != GPUREDUCE_OK)
        gr_trial_complain(trial, "%s was refused as %s: %s", step, gpureduce_status_name(status),
                          gpureduce_last_error());
    return status == GPUREDUCE_OK;
}

static void reserve(const lane *own, gr_trial *trial, gpureduce_memory memory, size_t bytes,
                    gpureduce_buffer **buffer)
{
    enum { KEPT_BYTES = 4 << 20 };
    /* Large buffers are not kept, or all lanes together would come to hold gigabytes. */
    uint64_t size = *buffer ? gpureduce_buffer_size(*buffer) : 0;
    if (bytes <= size && (size <= KEPT_BYTES || size < 2 * bytes))
        return;
    gpureduce_buffer_free(*buffer);
    size = bytes <= KEPT_BYTES / 2 ? 2 * bytes : bytes;
    must(trial, gpureduce_buffer_new(own->client, memory, size, buffer), "a new buffer");
}

static gpureduce_job transfer(const gr_trial *trial, gpureduce_buffer *from, gpureduce_buffer *to,
                              uint64_t to_offset)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = gpureduce_array_in(from, 0, GPUREDUCE_I64, trial->bytes / 8, 1);
    job.out = gpureduce_array_in(to, to_offset, GPUREDUCE_I64, trial->bytes / 8, 1);
    return job;
}

static gpureduce_job upload_job(const lane *own, const gr_trial *trial)
{
    return transfer(trial, own->staging, own->device, 0);
}

static gpureduce_job download_job(const lane *own, const gr_trial *trial)
{
    return transfer(trial, own->device, own->staging, trial->bytes);
}

static unsigned char *downloaded(const lane *own, const gr_trial *trial)
{
    return (unsigned char *)gpureduce_buffer_data(own->staging) + trial->bytes;
}

static bool uses_device(const gr_trial *trial)
{
    return trial->device_fields || trial->chained || trial->job.table_count;
}

static void move_in(lane *own, gr_trial *trial)
{
    reserve(own, trial, GPUREDUCE_HOST, trial->bytes, &own->host);
    memcpy(gpureduce_buffer_data(own->host), trial->before, trial->bytes);
    memcpy(trial->after, trial->before, trial->bytes);
    if (!uses_device(trial))
        return;
    reserve(own, trial, GPUREDUCE_DEVICE, trial->bytes, &own->device);
    reserve(own, trial, GPUREDUCE_HOST, 2 * trial->bytes, &own->staging);
    memcpy(gpureduce_buffer_data(own->staging), trial->before, trial->bytes);
    /* The image opens with a fence, so this byte shows whether a download has happened. */
    *downloaded(own, trial) = 0;
    gpureduce_job upload = upload_job(own, trial);
    if (!trial->chained || trial->planned)
        must(trial, gpureduce_call(own->client, &upload), "the upload");
}

static void move_out(const lane *own, gr_trial *trial)
{
    bool by_chain = trial->chained && trial->status == GPUREDUCE_OK;
    if (uses_device(trial) && !by_chain) {
        gpureduce_job download = download_job(own, trial);
        if (*downloaded(own, trial))
            gr_trial_complain(trial, "the chain went on after the job had failed");
        must(trial, gpureduce_call(own->client, &download), "the download");
    }
    GR_EACH_FIELD (field,
                   gr_fields_present(&trial->job) & ~(trial->inline_out ? GR_BIT(GR_OUT) : 0)) {
        gr_slot slot = trial->slots[field];
        const unsigned char *image = trial->device_fields & GR_BIT(field)
                                         ? downloaded(own, trial)
                                         : gpureduce_buffer_data(own->host);
        memcpy(trial->after + slot.begin, image + slot.begin, slot.end - slot.begin);
    }
    gr_slot tables = trial->tables_slot;
    if (trial->job.table_count)
        memcpy(trial->after + tables.begin, downloaded(own, trial) + tables.begin,
               tables.end - tables.begin);
}

static gpureduce_job locate(lane *own, const gr_trial *trial)
{
    gpureduce_job job = trial->job;
    for (size_t i = 0; i < job.table_count; i++) {
        own->tables[i] = trial->tables[i];
        own->tables[i].buffer = own->device;
        job.tables = own->tables;
    }
    GR_EACH_FIELD (field, gr_fields_present(&job)) {
        gpureduce_array *array = gr_field_array(&job, field);
        if (field == GR_OUT && trial->inline_out)
            array->data = trial->after;
        else if (trial->device_fields & GR_BIT(field))
            array->buffer = own->device;
        else if (trial->seed % 2)
            array->buffer = own->host;
        else
            array->data = gpureduce_buffer_data(own->host);
    }
    return job;
}

static void forget(lane *own)
{
    if (own->prepared)
        gpureduce_prepared_free(own->prepared);
    gpureduce_buffer_free(own->plan.buffer);
    own->prepared = NULL;
    own->plan.buffer = NULL;
}

static bool make_plan(lane *own, gr_trial *trial)
{
    gpureduce_array plan;
    if (!record(trial,
                gpureduce_plan_new(own->client, &own->job.index, gr_trial_plan(trial).cols,
                                   trial->plan_flags, &plan),
                "the plan"))
        return false;
    own->plan = plan;
    gr_trial_use_plan(trial, &own->job, plan);
    return true;
}

static bool prepare(lane *own, gr_trial *trial)
{
    const gpureduce_job chain[] = {upload_job(own, trial), own->job, download_job(own, trial)};
    return record(trial,
                  gpureduce_prepare(own->client, trial->chained ? chain : &own->job,
                                    trial->chained ? GR_COUNT(chain) : 1, &own->prepared),
                  "preparing");
}

/* Returns whether there is a job to submit. */
static bool stage(lane *own, gr_trial *trial)
{
    trial->inline_out &= !trial->chained;
    if (trial->round == 0 || trial->planned)
        forget(own);
    move_in(own, trial);
    own->job = locate(own, trial);
    if (trial->planned && !make_plan(own, trial))
        return false;
    return !trial->captured || own->prepared || prepare(own, trial);
}

static void submit(lane *own, gr_trial *trial)
{
    gpureduce_status status = trial->captured
                                  ? gpureduce_submit_run(own->prepared, &own->ticket)
                                  : gpureduce_submit(own->client, &own->job, &own->ticket);
    if (!record(trial, status, "submitting"))
        own->ticket = 0;
}

void gr_runner_run(gr_runner *runner, gr_trial *const *trials, size_t count)
{
    bool staged[GR_MAX_LANES];
    for (size_t i = 0; i < count; i++)
        staged[i] = stage(&runner->lanes[trials[i]->lane], trials[i]);
    for (size_t i = 0; i < count; i++)
        if (staged[i])
            submit(&runner->lanes[trials[i]->lane], trials[i]);
    for (size_t i = 0; i < count; i++) {
        lane *own = &runner->lanes[trials[i]->lane];
        if (own->ticket)
            record(trials[i], gpureduce_wait(own->client, own->ticket, PATIENCE_MS), "the job");
        own->ticket = 0;
        move_out(own, trials[i]);
    }
}

gr_runner *gr_runner_new(void)
{
    gr_runner *runner = gr_must_allocate(1, sizeof *runner);
    for (int i = 0; i < CLIENTS; i++)
        runner->clients[i] = gr_test_connect(&server, connection_flags);
    for (int i = 0; i < GR_MAX_LANES; i++)
        runner->lanes[i].client = runner->clients[i % CLIENTS];
    return runner;
}

void gr_runner_free(gr_runner *runner)
{
    for (int i = 0; i < CLIENTS; i++)
        gpureduce_close(runner->clients[i]);
    free(runner);
}

void gr_runners_start(char **arguments)
{
    const char *flags[GR_TEST_MAX_ARGUMENTS + 1] = {0};
    size_t flag_count = 0;
    size_t expected = 0;
    for (; *arguments; arguments++) {
        bool some = strcmp(*arguments, "--some") == 0;
        if (flag_count == GR_TEST_MAX_ARGUMENTS || expected == MAX_EXPECTATIONS)
            errx(2, "too many words follow --");
        if (strcmp(*arguments, "--no-rings") == 0) {
            connection_flags |= GPUREDUCE_NO_RINGS;
        } else if ((some || strcmp(*arguments, "--none") == 0) && arguments[1]) {
            expectations[expected].positive = some;
            expectations[expected++].counter = *++arguments;
        } else {
            flags[flag_count++] = *arguments;
        }
    }
    gr_test_daemon_start(&server, flags);
}

bool gr_runners_stop(void)
{
    gpureduce_client *client = gr_test_connect(&server, connection_flags);
    gpureduce_info info = {.size = sizeof info};
    bool sound = gpureduce_get_info(client, &info) == GPUREDUCE_OK &&
                 strcmp(info.backend, gr_test_backend()) == 0 &&
                 info.rings == !(connection_flags & GPUREDUCE_NO_RINGS);
    if (!sound)
        printf("FAIL the back end or the channel was not the one asked for\n");
    for (size_t i = 0; i < MAX_EXPECTATIONS && expectations[i].counter; i++) {
        double value = gr_test_counter(client, expectations[i].counter);
        bool met = (value > 0) == expectations[i].positive;
        printf("%s%s is %.0f\n", met ? "" : "FAIL ", expectations[i].counter, value);
        sound &= met;
    }
    gpureduce_close(client);
    gr_test_daemon_stop(&server);
    return sound;
}
