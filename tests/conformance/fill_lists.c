/* Draws the data of the jobs that have a list of inputs: a groupby's keys, and a grid's edges. */
#include "tests/conformance/fill.h"

#include <math.h>

/* ---- Keys ---- */

/* Keys that are STRIDED differ only in their high bits, so they collide under a weak hash. */
typedef enum key_style { DENSE, AROUND_ZERO, SCATTERED, STRIDED, EXTREME, KEY_STYLES } key_style;

/* One key column holds a digit of each group's number, in its own style. */
typedef struct key_column {
    key_style style;
    uint64_t divisor, base, salt;
    int bits;
} key_column;

/* Different digits give different keys, in the low `bits` bits too. */
static uint64_t key_of(const key_column *column, uint64_t digit)
{
    uint64_t sign = UINT64_C(1) << (column->bits - 1);
    switch (column->style) {
    case DENSE:
        return digit + column->salt % 3 * 1000;
    case AROUND_ZERO:
        return digit - column->base / 2;
    case SCATTERED:
        return digit * UINT64_C(0xd1342543de82ef95) + column->salt;
    case STRIDED:
        return digit << (__builtin_clzll(column->base) - (64 - column->bits));
    default: {
        /* These start with the values that a hash table might reserve for its empty slots. */
        const uint64_t corners[] = {0, UINT64_MAX, sign, sign - 1};
        uint64_t corner = corners[(digit + column->salt) % 4];
        return corner % 2 ? corner - digit / 4 : corner + digit / 4;
    }
    }
}

static void store_key(const gpureduce_array *keys, uint64_t at, uint64_t key)
{
    if (keys->dtype == GPUREDUCE_I32)
        ((uint32_t *)keys->data)[at] = (uint32_t)key;
    else
        ((uint64_t *)keys->data)[at] = key;
}

/* Mostly as many groups as fit, or fewer, and sometimes too many. */
static uint64_t draw_group_count(gr_random *random, uint64_t entries, uint64_t capacity)
{
    uint64_t most = gr_least(entries, capacity);
    uint64_t some = most >> gr_random_below(random, 64 - (uint64_t)__builtin_clzll(most | 1));
    const uint64_t fitting[] = {1, 3, 1000, some, some, some, most, most};
    const uint64_t excessive[] = {capacity + 1, capacity + 1, 2 * capacity, entries};
    uint64_t groups = gr_random_one_in(random, 6) ? GR_PICK(random, excessive)
                                                  : gr_least(GR_PICK(random, fitting), most);
    return groups ? groups : 1;
}

/* The digits together tell the groups apart. One column has all that the others leave. */
static void draw_key_columns(gr_random *random, const gpureduce_job *job, key_column *columns,
                             uint64_t groups)
{
    const uint64_t bases[] = {1, 2, 3, 12, 100, (uint64_t)sqrt((double)groups) + 1};
    uint64_t first = gr_random_below(random, job->key_count);
    bool redundant = gr_random_one_in(random, 4);
    uint64_t divisor = 1;
    for (unsigned i = 0; i < job->key_count; i++) {
        uint64_t number = (first + i) % job->key_count;
        key_column *column = &columns[number];
        column->style = (key_style)gr_random_below(random, KEY_STYLES);
        column->salt = gr_random_next(random);
        column->bits = 8 * (int)gr_dtype_size(job->inputs[number].array.dtype);
        column->divisor = divisor;
        column->base = i + 1 < job->key_count ? GR_PICK(random, bases) : groups / divisor + 1;
        divisor *= redundant ? 1 : column->base;
    }
}

static void fill_keys(gr_trial *trial, gr_random *random, const gpureduce_job *job)
{
    uint64_t entries = gr_job_entries(job);
    uint64_t groups = draw_group_count(random, entries, job->outputs[0].array.rows);
    gr_spread from = gr_draw_spread(trial, random, entries, groups);
    key_column columns[GPUREDUCE_MAX_KEYS];
    draw_key_columns(random, job, columns, groups);
    if (gr_random_one_in(random, 3)) {
        from.kind = CYCLIC;
        trial->spread = "every group";
    }
    for (uint64_t entry = 0; entry < entries; entry++) {
        uint64_t group = gr_next_group(&from, random, entry);
        for (unsigned number = 0; number < job->key_count; number++) {
            const key_column *column = &columns[number];
            store_key(&job->inputs[number].array, entry,
                      key_of(column, group / column->divisor % column->base));
        }
    }
}

void gr_fill_groupby(gr_trial *trial, gr_random *random, const gpureduce_job *job, gr_style kind)
{
    fill_keys(trial, random, job);
    for (unsigned number = job->key_count; number < gr_role_length(job, GR_INPUTS); number++) {
        gpureduce_job aggregate = gr_aggregate_job(job, number);
        gr_fill_values(trial, random, &aggregate, &aggregate.x, kind);
    }
}

/* ---- Edges ---- */

/* The edges are equally spaced, or have steps of many sizes. */
static void fill_edges(gr_random *random, const gpureduce_array *array)
{
    static const double steps[] = {1, 1, 0.1, 3, 0.001, 1e15};
    double *edges = array->data;
    double step = GR_PICK(random, steps);
    uint64_t doublings = gr_random_one_in(random, 2) ? 0 : 12;
    double place = gr_random_one_in(random, 2) ? 0 : -floor((double)array->rows / 2);
    for (uint64_t i = 0; i < array->rows; i++) {
        edges[i] = place * step;
        place += (double)(1 << gr_random_below(random, doublings)) / (doublings ? 64 : 1);
    }
    if (gr_random_one_in(random, 6))
        edges[0] = -INFINITY;
    if (gr_random_one_in(random, 6))
        edges[array->rows - 1] = INFINITY;
}

static void spoil_edges(gr_random *random, const gpureduce_array *array)
{
    double *edges = array->data;
    while (gr_random_one_in(random, 12)) {
        uint64_t at = gr_draw_position(random, array->rows);
        const double choices[] = {NAN, INFINITY, -INFINITY, edges[at ? at - 1 : 1], -edges[at]};
        edges[at] = GR_PICK(random, choices);
    }
}

/* A sample within a bin, or one in `rarity` on an edge, a step to either side of it, or special. */
static double draw_sample(gr_random *random, const double *bin, double nudge, uint64_t rarity)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, -0.0, 1e30, -1e30};
    if (!gr_random_one_in(random, rarity)) {
        double low = isfinite(bin[0]) ? bin[0] : fmin(bin[1], 0) - 10;
        double high = isfinite(bin[1]) ? bin[1] : fmax(bin[0], 0) + 10;
        return low + gr_random_unit(random) * (high - low);
    }
    if (gr_random_one_in(random, 8))
        return GR_PICK(random, specials);
    double edge = bin[gr_random_below(random, 2)];
    return edge * (1 + nudge * (double)gr_random_between(random, -1, 1));
}

void gr_fill_grid(gr_trial *trial, gr_random *random, const gpureduce_job *job)
{
    const gpureduce_array *x = &job->x;
    gr_spread from = gr_draw_spread(trial, random, x->rows, job->out.rows);
    double nudge = ldexp(1, 1 - gr_format_of(x->dtype).precision);
    uint64_t rarity = gr_random_one_in(random, 2) ? 2 : 100;
    for (uint64_t column = 0; column < x->cols; column++)
        fill_edges(random, &job->inputs[column].array);
    for (uint64_t row = 0; row < x->rows; row++) {
        uint64_t cell = gr_next_group(&from, random, row);
        for (uint64_t column = x->cols; column-- > 0;) {
            const gpureduce_array *edges = &job->inputs[column].array;
            /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): there are two edges or more. */
            const double *bin = (const double *)edges->data + cell % (edges->rows - 1);
            gr_store_element(x, row * x->cols + column, draw_sample(random, bin, nudge, rarity));
            cell /= edges->rows - 1;
        }
    }
    for (uint64_t column = 0; column < x->cols; column++)
        spoil_edges(random, &job->inputs[column].array);
}
