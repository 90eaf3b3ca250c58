/* Plays games with a daemon's keyed tables: seeded sequences of random jobs, which are called one
 * by one, pipelined or prepared as chains. A model of each table (model.h) judges every job.
 *
 * usage: conformance-keyed FIRST_SEED GAMES [flags for the daemon] */
#include "tests/conformance/fixture.h"
#include "tests/conformance/model.h"
#include "tests/conformance/rows.h"
#include "tests/conformance/trial.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    TABLES = 3, /* The last one's rows are found by number. */
    TURNS = 16,
    MAX_MOVES = 6,          /* in one turn */
    MAX_ELEMENTS = 1 << 18, /* in one array of a move */
    ARENA_BYTES = 48 << 20,
    PATIENCE_MS = 100000
};

typedef struct table {
    gr_model model;
    gpureduce_array handle;
    /* Which keys will be present once the moves drawn so far have run, if they all succeed. */
    bool *expected;
    bool narrow_keys; /* They all fit in an i32. */
} table;

typedef struct move {
    gr_move judged;
    gpureduce_job sent; /* the same job, perhaps with its inputs on the device */
    gpureduce_array handles[GR_MOVE_TABLES];
} move;

/* Which keys the ids of a job are drawn from. */
typedef enum choice { ANY, PRESENT, ABSENT, EQUAL, CONSECUTIVE, CHOICES } choice;

static uint64_t first_seed, games, seed, moves_played;
static gr_random dice;
static table tables[TABLES];

/* The arrays of one turn lie here, since pinning new memory for each would take too long. */
static gpureduce_array arena;
static size_t arena_used;

static uint64_t below(uint64_t bound)
{
    return gr_random_below(&dice, bound);
}

static bool one_in(uint64_t times)
{
    return gr_random_one_in(&dice, times);
}

static gpureduce_array new_array(gpureduce_dtype dtype, uint64_t rows, uint64_t cols)
{
    arena_used += -arena_used % 64 + (one_in(4) ? gr_dtype_size(dtype) : 0);
    gpureduce_array array = gpureduce_array_at((char *)arena.data + arena_used, dtype, rows, cols);
    arena_used += gr_array_bytes(&array);
    assert_in_range(arena_used, 0, ARENA_BYTES);
    memset(array.data, 0x7b, gr_array_bytes(&array));
    return array;
}

/* ---- Tables ---- */

/* Keys are consecutive, or differ only in their high bits, or are any, starting with extremes. */
static void draw_universe(table *own, bool keyed)
{
    static const int64_t extremes[] = {0, -1, INT64_MIN, INT64_MAX, INT64_C(1) << 32, UINT32_MAX};
    uint64_t style = keyed ? below(4) : 0;
    own->narrow_keys = style == 0;
    for (uint64_t i = 0; i < own->model.rows.rows; i++) {
        int64_t any = i < GR_COUNT(extremes) ? extremes[i] : (int64_t)gr_random_next(&dice);
        int64_t consecutive = (int64_t)i - (keyed ? 3 : 0);
        own->model.keys[i] = style == 0 ? consecutive : style == 1 ? (int64_t)(i << 44) : any;
        own->model.present[i] = !keyed;
    }
}

static void open_table(size_t number, gpureduce_table_options options, uint64_t universe)
{
    table *own = &tables[number];
    bool keyed = options.flags & GPUREDUCE_KEYED;
    const char name[] = {(char)('a' + number), '\0'};
    options.size = sizeof options;
    assert_ok(gpureduce_table_new(gr_client, name, &options, &own->handle));
    own->expected = gr_must_allocate(universe, sizeof(bool));
    own->model =
        (gr_model){.rows = gpureduce_array_at(
                       gr_must_allocate(universe, gr_row_bytes(options.dtype, options.width)),
                       options.dtype, universe, options.width),
                   .keys = gr_must_allocate(universe, sizeof(int64_t)),
                   .present = gr_must_allocate(universe, sizeof(bool)),
                   .count = keyed ? 0 : universe,
                   .max_rows = options.max_rows};
    draw_universe(own, keyed);
}

static void close_table(table *own)
{
    gpureduce_buffer_free(own->handle.buffer);
    free(own->expected);
    free(own->model.rows.data);
    free(own->model.keys);
    free(own->model.present);
}

/* Consecutive seeds give the first table every type and shape. The last three shapes outgrow the
 * 2 MiB in which a GPU's memory comes. */
static void open_tables(void)
{
    static const gpureduce_dtype dtypes[] = {GPUREDUCE_F32, GPUREDUCE_F16, GPUREDUCE_BF16,
                                             GPUREDUCE_INT8, GPUREDUCE_INT4};
    static const struct {
        uint32_t universe, width;
    } shapes[] = {{7, 1}, {60, 7}, {500, 130}, {4000, 16}, {1500, 1500}, {25000, 64}, {200000, 3}};
    for (size_t number = 0; number < TABLES; number++) {
        size_t shape = number ? below(4) : seed % GR_COUNT(shapes);
        uint64_t universe = shapes[shape].universe;
        gpureduce_table_options options = {.dtype = number ? GR_PICK(&dice, dtypes)
                                                           : dtypes[seed % GR_COUNT(dtypes)],
                                           .width = shapes[shape].width,
                                           .rows = universe};
        options.width += options.dtype == GPUREDUCE_INT4 && options.width % 2;
        if (number + 1 < TABLES) {
            options.flags = GPUREDUCE_KEYED;
            options.max_rows = one_in(3) ? universe * 2 / 3 : 0;
            options.rows = one_in(3) ? below(universe / 2) : 0;
        }
        open_table(number, options, universe);
    }
}

/* ---- Drawing a move ---- */

static uint64_t most_entries(const table *own)
{
    uint64_t fitting = MAX_ELEMENTS / own->model.rows.cols;
    return fitting < 2 * own->model.rows.rows ? fitting : 2 * own->model.rows.rows;
}

static uint64_t draw_count(uint64_t most)
{
    const uint64_t choices[] = {below(4), below(300), below(most / 4), below(most), most};
    uint64_t count = GR_PICK(&dice, choices);
    return count < most ? count : most;
}

/* Returns the last key that it tries, if it finds none that is as present as wanted. */
static uint64_t draw_number(const table *own, bool present)
{
    uint64_t number = below(own->model.rows.rows);
    for (int tries = 0; tries < 200 && own->expected[number] != present; tries++)
        number = below(own->model.rows.rows);
    return number;
}

static void start_ids(gr_move *drawn, uint64_t count, bool may_be_narrow)
{
    drawn->job.index =
        new_array(may_be_narrow && one_in(2) ? GPUREDUCE_I32 : GPUREDUCE_I64, count, 1);
    drawn->numbers = gr_must_allocate(count, sizeof *drawn->numbers);
}

static void put_id(gr_move *drawn, const table *own, uint64_t at, uint64_t number)
{
    drawn->numbers[at] = number;
    gr_store_element(&drawn->job.index, at, own->model.keys[number]);
}

static void draw_ids(gr_move *drawn, const table *own, uint64_t first, uint64_t count, choice from)
{
    uint64_t universe = own->model.rows.rows;
    uint64_t number = below(universe);
    for (uint64_t at = first; at < first + count; at++) {
        if (from == PRESENT || from == ABSENT) {
            uint64_t next = draw_number(own, from == PRESENT);
            number = own->expected[next] == (from == PRESENT) || at == first ? next : number;
        } else if (from != EQUAL) {
            number = from == ANY ? below(universe) : (number + 1) % universe;
        }
        put_id(drawn, own, at, number);
    }
}

/* Quarters add up exactly, so a sum has only one right value. */
static gpureduce_array draw_floats(uint64_t rows, uint64_t cols)
{
    static const gpureduce_dtype dtypes[] = {GPUREDUCE_F32, GPUREDUCE_F32, GPUREDUCE_F64,
                                             GPUREDUCE_F16, GPUREDUCE_BF16};
    gpureduce_array floats = new_array(GR_PICK(&dice, dtypes), rows, cols);
    for (uint64_t at = 0; at < rows * cols; at++)
        gr_store_element(&floats, at, (double)gr_random_between(&dice, -24, 24) / 4);
    return floats;
}

static gpureduce_array draw_rows(const table *own, uint64_t count)
{
    gpureduce_dtype dtype = own->model.rows.dtype;
    gpureduce_array floats = draw_floats(count, own->model.rows.cols);
    if (!gr_dtype_is_quantised(dtype) || count == 0)
        return floats;
    if (one_in(8))
        gr_store_element(&floats, below(gr_array_elements(&floats)), one_in(2) ? NAN : -INFINITY);
    else if (one_in(4)) {
        gpureduce_array packed = new_array(dtype, count, floats.cols);
        for (uint64_t row = 0; row < count; row++)
            gr_set_row(&packed, row, &floats, row);
        return packed;
    }
    return floats;
}

static void expect_change(table *own, const gr_move *drawn)
{
    for (uint64_t e = 0; e < drawn->job.index.rows; e++)
        own->expected[drawn->numbers[e]] = drawn->job.operation != GPUREDUCE_DELETE;
}

/* Completes a set, add, delete or contains that has its ids. */
static void complete(gr_move *drawn, table *own)
{
    gpureduce_job *job = &drawn->job;
    if (job->operation == GPUREDUCE_CONTAINS) {
        job->x = own->handle;
        job->out = new_array(GPUREDUCE_I32, job->index.rows, 1);
        return;
    }
    job->out = own->handle;
    if (job->operation != GPUREDUCE_DELETE)
        job->x = draw_rows(own, job->index.rows);
    expect_change(own, drawn);
}

static void draw_by_ids(gr_move *drawn, table *own)
{
    gpureduce_job *job = &drawn->job;
    bool deletes = job->operation == GPUREDUCE_DELETE;
    uint64_t count = draw_count(most_entries(own) / (deletes ? 2 : 1));
    if (job->operation != GPUREDUCE_CONTAINS && one_in(2))
        job->flags |= GPUREDUCE_SKIP_INVALID;
    start_ids(drawn, count, own->narrow_keys);
    draw_ids(drawn, own, 0, count, deletes && one_in(2) ? PRESENT : (choice)below(CHOICES));
    complete(drawn, own);
}

static void draw_keys(gr_move *drawn, const table *own)
{
    const uint64_t capacities[] = {own->model.count, own->model.count / 2, own->model.rows.rows};
    drawn->job.x = own->handle;
    drawn->job.count = new_array(GPUREDUCE_I64, 1, 1);
    if (!one_in(4))
        drawn->job.out = new_array(GPUREDUCE_I64, GR_PICK(&dice, capacities), 1);
}

static void add_table(move *drawn, table *own)
{
    gpureduce_job *job = &drawn->judged.job;
    drawn->judged.models[job->table_count] = &own->model;
    drawn->handles[job->table_count++] = own->handle;
    job->tables = drawn->handles;
}

/* Returns the number of ids, and leaves each table's in `counts`. */
static uint64_t draw_lengths(gpureduce_job *job, table *const *chosen, uint64_t *counts)
{
    uint64_t bags = 1 + draw_count(MAX_ELEMENTS / 8 / gr_job_result(job, 0).cols);
    uint64_t total = 0;
    job->lengths = new_array(GPUREDUCE_I32, job->table_count, bags);
    for (uint64_t at = 0; at < gr_array_elements(&job->lengths); at++)
        gr_store_element(&job->lengths, at, 0);
    for (size_t i = 0; i < job->table_count; i++) {
        total += counts[i] = draw_count(most_entries(chosen[i]) / 8 + 1);
        for (uint64_t id = 0; id < counts[i]; id++) {
            uint64_t at = i * bags + below(bags);
            gr_store_element(&job->lengths, at, gr_load_element(&job->lengths, at) + 1);
        }
    }
    return total;
}

static void draw_lookup(move *drawn, table *first)
{
    static const gpureduce_operator operators[] = {GPUREDUCE_SUM, GPUREDUCE_MEAN, GPUREDUCE_MAX,
                                                   GPUREDUCE_WEIGHTED_MEAN};
    static const uint32_t absences[] = {0, GPUREDUCE_SKIP_INVALID, GPUREDUCE_ZERO_INVALID};
    gpureduce_job *job = &drawn->judged.job;
    table *chosen[GR_MOVE_TABLES];
    uint64_t counts[GR_MOVE_TABLES];
    size_t table_count = 1 + below(GR_MOVE_TABLES);
    bool narrow_keys = true;
    for (size_t i = 0; i < table_count; i++) {
        chosen[i] = i == 0 ? first : &tables[below(TABLES)];
        narrow_keys &= chosen[i]->narrow_keys;
        add_table(drawn, chosen[i]);
    }
    job->op = GR_PICK(&dice, operators);
    job->flags |= GR_PICK(&dice, absences);
    start_ids(&drawn->judged, draw_lengths(job, chosen, counts), narrow_keys);
    for (uint64_t i = 0, at = 0; i < table_count; at += counts[i++])
        draw_ids(&drawn->judged, chosen[i], at, counts[i],
                 one_in(4) ? (choice)below(CHOICES) : PRESENT);
    if (job->index.rows && one_in(4)) {
        job->flags |= GPUREDUCE_SKIP_PADDING;
        job->padding = gr_load_integer(&job->index, below(job->index.rows));
    }
    if (job->op == GPUREDUCE_WEIGHTED_MEAN || (job->op != GPUREDUCE_MAX && one_in(3)))
        job->weights = draw_floats(job->index.rows, 1);
    job->out = new_array(GPUREDUCE_F32, job->lengths.cols, gr_job_result(job, 0).cols);
}

static void start_move(move *drawn, gpureduce_operation operation, table *own)
{
    *drawn = (move){.judged = {gpureduce_job_of(operation, GPUREDUCE_SUM), {&own->model}}};
    drawn->judged.job.flags = one_in(4) ? GPUREDUCE_DETERMINISTIC : 0;
}

static void draw_move(move *drawn, bool may_insert)
{
    static const gpureduce_operation operations[] = {GPUREDUCE_LOOKUP,
                                                     GPUREDUCE_LOOKUP,
                                                     GPUREDUCE_CONTAINS,
                                                     GPUREDUCE_KEYS,
                                                     GPUREDUCE_DELETE,
                                                     GPUREDUCE_DELETE,
                                                     /* These insert: */ GPUREDUCE_SET,
                                                     GPUREDUCE_SET,
                                                     GPUREDUCE_ADD,
                                                     GPUREDUCE_ADD};
    gpureduce_operation operation = operations[below(GR_COUNT(operations) - (may_insert ? 0 : 4))];
    bool needs_keys = gr_operation((int)operation)->traits & GR_NEEDS_KEYS;
    table *own = &tables[one_in(3) ? below(TABLES - needs_keys) : 0];
    if (operation == GPUREDUCE_ADD && gr_dtype_is_quantised(own->model.rows.dtype))
        operation = GPUREDUCE_SET;
    start_move(drawn, operation, own);
    if (operation == GPUREDUCE_LOOKUP)
        draw_lookup(drawn, own);
    else if (operation == GPUREDUCE_KEYS)
        draw_keys(&drawn->judged, own);
    else
        draw_by_ids(&drawn->judged, own);
}

/* ---- Playing moves ---- */

static gr_outcome outcome_of(gpureduce_status status)
{
    return (gr_outcome){status, status == GPUREDUCE_BAD_DATA ? *gpureduce_last_fault()
                                                             : (gpureduce_fault){0}};
}

static void compare_outcomes(gr_move *played, gr_outcome got, gr_outcome wanted)
{
    const gpureduce_fault *a = &got.fault;
    const gpureduce_fault *b = &wanted.fault;
    if (got.status != wanted.status || a->code != b->code || a->position != b->position ||
        a->value != b->value || a->bound != b->bound)
        snprintf(played->complaint, sizeof played->complaint,
                 "got %s (%.150s), wanted %s with fault (code, position, value, bound) %" PRIu32
                 " %" PRIu64 " %" PRId64 " %" PRId64,
                 gpureduce_status_name(got.status), got.status ? gpureduce_last_error() : "",
                 gpureduce_status_name(wanted.status), b->code, b->position, b->value, b->bound);
}

static void judge(move *played, gr_outcome got, const char *manner)
{
    gr_move *own = &played->judged;
    const gr_model *model = own->models[0];
    moves_played++;
    compare_outcomes(own, got, gr_model_predict(own));
    if (!own->complaint[0] && got.status == GPUREDUCE_OK)
        gr_model_follow(own);
    if (own->complaint[0])
        fail_msg("seed %" PRIu64 ", move %" PRIu64 " (%s): %s %s with flags %#x of %" PRIu64
                 " ids, on a table of %s x %" PRIu64 " with %" PRIu64 " keys and max_rows %" PRIu64
                 ": %s",
                 seed, moves_played, manner, gr_operation((int)own->job.operation)->name,
                 gr_word(&gr_operator_words, own->job.op), own->job.flags, own->job.index.rows,
                 gr_dtype_word(model->rows.dtype), model->rows.cols, model->count, model->max_rows,
                 own->complaint);
}

static void place_inputs(move *drawn)
{
    gpureduce_job *job = &drawn->sent;
    *job = drawn->judged.job;
    gr_memory = one_in(4) ? GPUREDUCE_DEVICE : GPUREDUCE_HOST;
    GR_EACH_FIELD (field, gr_fields_present(job) & ~gr_fields_written(job))
        if (!gr_field_array(job, field)->buffer)
            *gr_field_array(job, field) = gr_put_in_place(*gr_field_array(job, field));
}

static void release(move *played)
{
    GR_EACH_FIELD (field, gr_fields_present(&played->sent))
        if (!gr_field_array(&played->judged.job, field)->buffer)
            gpureduce_buffer_free(gr_field_array(&played->sent, field)->buffer);
    free(played->judged.numbers);
}

static void play_pipelined(move *moves, size_t count)
{
    gpureduce_ticket tickets[MAX_MOVES];
    for (size_t i = 0; i < count; i++)
        assert_ok(gpureduce_submit(gr_client, &moves[i].sent, &tickets[i]));
    for (size_t i = 0; i < count; i++)
        judge(&moves[i], outcome_of(gpureduce_wait(gr_client, tickets[i], PATIENCE_MS)),
              count > 1 ? "pipelined" : "alone");
}

/* The chain's outcome is that of the first step that must fail, or else that of its last. */
static void play_chain(move *moves, size_t count)
{
    gpureduce_job jobs[MAX_MOVES];
    gpureduce_prepared *chain = NULL;
    for (size_t i = 0; i < count; i++)
        jobs[i] = moves[i].sent;
    assert_ok(gpureduce_prepare(gr_client, jobs, count, &chain));
    for (int run = 0; run < 2; run++) {
        gr_outcome got = outcome_of(gpureduce_run(chain));
        size_t step = 0;
        while (step + 1 < count && gr_model_predict(&moves[step].judged).status == GPUREDUCE_OK)
            judge(&moves[step++], outcome_of(GPUREDUCE_OK),
                  got.status ? "in a chain that failed" : "in a chain");
        judge(&moves[step], got, "ending a chain");
    }
    gpureduce_prepared_free(chain);
}

static void play(move *moves, size_t count, bool chained)
{
    for (size_t i = 0; i < count; i++)
        place_inputs(&moves[i]);
    if (chained)
        play_chain(moves, count);
    else
        play_pipelined(moves, count);
    for (size_t i = 0; i < count; i++)
        release(&moves[i]);
    arena_used = 0;
}

static void play_turn(void)
{
    move moves[MAX_MOVES];
    size_t count = one_in(3) ? 1 : 1 + below(MAX_MOVES);
    bool chained = one_in(4);
    for (table *own = tables; own < tables + TABLES; own++)
        memcpy(own->expected, own->model.present, own->model.rows.rows);
    for (size_t i = 0; i < count; i++)
        draw_move(&moves[i], !chained || i == 0);
    play(moves, count, chained);
}

/* Plays one job on `count` consecutive keys of the universe. A lookup reads each one's row. */
static void play_range(table *own, gpureduce_operation operation, uint64_t first, uint64_t count)
{
    move only;
    start_move(&only, operation, own);
    start_ids(&only.judged, count, own->narrow_keys);
    for (uint64_t e = 0; e < count; e++)
        put_id(&only.judged, own, e, first + e);
    if (operation == GPUREDUCE_LOOKUP) {
        add_table(&only, own);
        only.judged.job.flags |= GPUREDUCE_ZERO_INVALID;
        only.judged.job.out = new_array(GPUREDUCE_F32, count, own->model.rows.cols);
    } else {
        complete(&only.judged, own);
    }
    play(&only, 1, false);
}

/* Reads every row, so that no damage goes unseen. */
static void audit(table *own)
{
    uint64_t step = most_entries(own);
    for (uint64_t first = 0, left = own->model.rows.rows; left > 0; first += step) {
        uint64_t count = left < step ? left : step;
        play_range(own, GPUREDUCE_LOOKUP, first, count);
        if (gpureduce_buffer_flags(own->handle.buffer) & GPUREDUCE_KEYED)
            play_range(own, GPUREDUCE_CONTAINS, first, count);
        left -= count;
    }
}

GR_CASE(tables_do_what_their_models_do)
{
    for (seed = first_seed; seed < first_seed + games; seed++) {
        dice = (gr_random){seed};
        moves_played = 0;
        open_tables();
        for (int turn = 0; turn < TURNS; turn++)
            play_turn();
        for (table *own = tables; own < tables + TABLES; own++) {
            audit(own);
            close_table(own);
        }
    }
}

/* The table never has more than two batches of keys, though far more than fit pass through it. */
GR_CASE(deleted_room_is_reused)
{
    enum { BATCH = 4000 };
    uint64_t batches = games + 2;
    gpureduce_table_options options = {
        .flags = GPUREDUCE_KEYED, .dtype = GPUREDUCE_F32, .width = 8, .rows = (uint64_t)2 * BATCH};
    dice = (gr_random){seed = first_seed};
    open_table(0, options, BATCH * batches);
    double held = gr_bytes_held();
    for (uint64_t batch = 0; batch < batches; batch++) {
        play_range(tables, GPUREDUCE_ADD, batch * BATCH, BATCH);
        if (batch > 0)
            play_range(tables, GPUREDUCE_DELETE, (batch - 1) * BATCH, BATCH);
    }
    audit(tables);
    gr_await_bytes_held(held);
    close_table(tables);
}

int main(int argc, const char **argv)
{
    /* The first test measures memory, so it comes before any other can have some left to free. */
    const struct CMUnitTest tests[] = {cmocka_unit_test(deleted_room_is_reused),
                                       cmocka_unit_test(tables_do_what_their_models_do)};
    if (argc < 3)
        errx(2, "usage: %s FIRST_SEED GAMES [flags for the daemon]", argv[0]);
    first_seed = strtoull(argv[1], NULL, 0);
    games = strtoull(argv[2], NULL, 0);
    gr_fixture_start(argv + 3);
    gr_must(
        gpureduce_array_new(gr_client, GPUREDUCE_HOST, GPUREDUCE_I64, ARENA_BYTES / 8, 1, &arena),
        "allocating");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gr_fixture_stop();
    return failures != 0;
}
