/* Checks that no client can stall another: in random mixes of jobs, every wait stays within a
 * bound.
 *
 * The bounds depend on the number of connections, and on the slices of jobs that hold scratch
 * memory. They do not depend on how long any other job is, how deep any pipeline is, or how long
 * the load lasts. A mix runs for twice its largest bound, and has jobs that outlast it, so a job
 * that starves is sure to exceed its bound.
 *
 * Usage: test-cuda-fairness [MIXES [FIRST_SEED]] */
#include "tests/support/random.h"
#include "tests/unit/simulation.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SHORT_STREAMS = 8,
    LONG_STREAMS = 4,
    ENDLESS = 1000000,
    LAUNCHES_US = 60,   /* the most time that launches take in one turn */
    START_TURNS = 2500, /* every client begins within this many turns */
};

typedef enum kind { REQUEST, SHORT, LONG, KINDS } kind;

/* What this test tracks for each client, beside the simulation's own record. */
typedef struct watch {
    kind kind;
    uint64_t scratch_bytes;
    unsigned slices;
    uint64_t patience_us; /* it cancels a job after this long; 0 means never */
    uint64_t start_bound_us, slice_bound_us;
    uint64_t since_us; /* when its present wait began */
} watch;

static watch watches[MAX_CLIENTS];
static uint64_t mixes = 150, seed = 1;

/* ---- Mixes ---- */

/* From 1 to 2^bits, with each power of two about as likely. */
static uint64_t draw_scale(gr_random *random, unsigned bits)
{
    return 1 + gr_random_below(random, UINT64_C(1) << gr_random_below(random, bits + 1));
}

static void add_random(gr_random *random, kind which, bool with_scratch)
{
    watch *own = &watches[client_count];
    *own = (watch){.kind = which};
    bool prepared = which == SHORT && gr_random_one_in(random, 3);
    if (with_scratch && (prepared || gr_random_one_in(random, 2)))
        own->scratch_bytes = draw_scale(random, 4) * MIB;
    else if (with_scratch)
        own->scratch_bytes = backend->scratch_limit / 16 * (1 + gr_random_below(random, 16));
    if (which == LONG && !with_scratch && gr_random_one_in(random, 2))
        own->slices = ENDLESS;
    else if (which == LONG)
        own->slices = (unsigned)draw_scale(random, with_scratch ? 2 : 6);
    if (gr_random_one_in(random, 8))
        own->patience_us = draw_scale(random, 18);

    gr_job step = which == REQUEST
                      ? fake_request(gr_random_one_in(random, 16) ? 16 : draw_scale(random, 2))
                      : fake_job(own->scratch_bytes, own->slices);
    int64_t pause_us = gr_random_one_in(random, 4) ? (int64_t)draw_scale(random, 16) : 0;
    client *added = prepared ? add_prepared(step, pause_us) : add(step, pause_us);
    added->due_us = gpu.now_us + gr_random_below(random, START_TURNS * turn_us);
}

static void open_mix(void)
{
    gr_random random = {seed};
    uint64_t scratch_limit = 64 * MIB << gr_random_below(&random, 5);
    open_backend_with(scratch_limit, gr_random_one_in(&random, 2));
    /* Mailboxes stay full only if a turn is shorter than a batch. Simulating long jobs in such
     * small steps would be too slow, so a mix has either long jobs or short turns. */
    bool has_long = !gr_random_one_in(&random, 4);
    turn_us = has_long ? 40 : 2;
    for (uint64_t left = gr_random_below(&random, has_long ? 8 : 128); left; left--)
        add_random(&random, REQUEST, false);
    for (uint64_t left = gr_random_below(&random, 20); left; left--)
        add_random(&random, SHORT, false);
    /* Stay under the limit on started long tasks, beyond which a job waits for the whole of
     * another. */
    for (uint64_t left = has_long ? gr_random_below(&random, 20) : 0; left; left--)
        add_random(&random, LONG, false);
    for (uint64_t left = gr_random_below(&random, 12); left; left--)
        add_random(&random, has_long && gr_random_one_in(&random, 2) ? LONG : SHORT, true);

    uint64_t share_one_in = 1 + draw_scale(&random, 4);
    for (size_t i = 1; i < client_count; i++)
        if (gr_random_one_in(&random, share_one_in))
            clients[i].connection = clients[i - draw_scale(&random, 6) % (i + 1)].connection;
}

/* ---- Bounds ---- */

/* What the clients of one connection send. */
typedef struct load {
    unsigned jobs[KINDS];
    bool takes_scratch;
    unsigned max_held_slices;
} load;

static load load_of(const gr_connection_queue *connection)
{
    load sum = {0};
    for (size_t i = 0; i < client_count; i++) {
        if (clients[i].connection != connection)
            continue;
        sum.jobs[watches[i].kind]++;
        if (watches[i].scratch_bytes) {
            sum.takes_scratch = true;
            sum.max_held_slices = MAX(sum.max_held_slices, watches[i].slices);
        }
    }
    return sum;
}

/* Finds how long a round takes for each kind of job. In a round, the running work ends and then
 * each connection has one turn. */
static void find_rounds(uint64_t round_us[KINDS])
{
    uint64_t lag_us = turn_us + LAUNCHES_US;
    uint64_t connections[KINDS] = {0};
    for (size_t i = 0; i < client_count; i++) {
        load own = load_of(&clients[i].queue);
        for (int which = 0; which < KINDS; which++)
            connections[which] += own.jobs[which] != 0;
    }
    round_us[REQUEST] = (1 + connections[REQUEST]) * (FAKE_BATCH_US + lag_us);
    round_us[SHORT] = (1 + howmany(connections[SHORT], SHORT_STREAMS)) * (FAKE_SHORT_US + lag_us);
    round_us[LONG] = (1 + howmany(connections[LONG], LONG_STREAMS)) * (FAKE_SLICE_US + lag_us);
}

/* A connection's turns rotate among its started long jobs, of which it has at most LONG_STREAMS. */
static uint64_t slice_bound(const load *own, const uint64_t round_us[KINDS])
{
    return MIN(own->jobs[LONG], LONG_STREAMS) * round_us[LONG];
}

/* A job waits for the holders of scratch memory to end, and then for one job of each connection
 * that is ahead of it in the scratch queue. */
static uint64_t scratch_bound(const uint64_t round_us[KINDS])
{
    uint64_t longest_us = 0;
    uint64_t queue_us = 0;
    for (size_t i = 0; i < client_count; i++) {
        load own = load_of(&clients[i].queue);
        if (!own.takes_scratch)
            continue;
        uint64_t hold_us = round_us[SHORT] + own.max_held_slices * slice_bound(&own, round_us);
        longest_us = MAX(longest_us, hold_us);
        queue_us += hold_us;
    }
    return longest_us + queue_us;
}

/* Sets each client's bounds, and returns the largest of them. */
static uint64_t set_bounds(void)
{
    uint64_t round_us[KINDS];
    find_rounds(round_us);
    uint64_t scratch_us = scratch_bound(round_us);
    uint64_t largest_us = 0;
    for (size_t i = 0; i < client_count; i++) {
        watch *own = &watches[i];
        load shared = load_of(clients[i].connection);
        own->start_bound_us = round_us[own->kind] + (own->scratch_bytes ? scratch_us : 0);
        /* A job without scratch memory yields to a job of its connection that waits for some. */
        bool yields = shared.takes_scratch && !own->scratch_bytes;
        if (own->kind == LONG)
            own->slice_bound_us = slice_bound(&shared, round_us) + (yields ? scratch_us : 0);
        largest_us = MAX(largest_us, MAX(own->start_bound_us, own->slice_bound_us));
    }
    return largest_us;
}

/* ---- Waits ---- */

/* A job's wait to start is counted only once the earlier jobs of its connection have ended. */
static bool is_behind_its_own(const client *own)
{
    for (const client *other = clients; other < clients + client_count; other++)
        if (other != own && other->connection == own->connection && other->waiting &&
            (other->sent_us < own->sent_us || (other->sent_us == own->sent_us && other < own)))
            return true;
    return false;
}

static void check(client *own, watch *watched)
{
    bool begun = own->queued.task.state;
    bool on_stream = own->queued.state == GR_TASK_RUNNING && watched->kind != REQUEST;
    if (!own->waiting || on_stream || (!begun && is_behind_its_own(own)))
        watched->since_us = gpu.now_us;
    uint64_t bound_us = begun ? watched->slice_bound_us : watched->start_bound_us;
    if (gpu.now_us - MAX(watched->since_us, own->sent_us) > bound_us)
        fail_msg("seed %" PRIu64 ": client %td (%u slices, %" PRIu64 " MiB of scratch, %" PRIu64
                 " parts) has waited over %" PRIu64 " us %s",
                 seed, own - clients, watched->slices, watched->scratch_bytes / MIB,
                 (uint64_t)own->step.fields.groups, bound_us,
                 begun ? "for its next slice" : "to start");
    if (watched->patience_us && gpu.now_us - own->sent_us > watched->patience_us)
        cancel(own);
}

static void run_mix(void)
{
    open_mix();
    for (uint64_t end_us = gpu.now_us + START_TURNS * turn_us + 2 * set_bounds();
         gpu.now_us < end_us;) {
        turn();
        for (size_t i = 0; i < client_count; i++)
            check(&clients[i], &watches[i]);
    }
}

TEST(every_wait_is_bounded)
{
    for (; mixes; mixes--, seed++) {
        run_mix();
        close_backend(NULL);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1)
        mixes = strtoull(argv[1], NULL, 10);
    if (argc > 2)
        seed = strtoull(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_wait_is_bounded)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
