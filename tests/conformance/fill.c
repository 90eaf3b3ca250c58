/* Draws a trial's data. The reference judges whatever it finds, so nothing here need keep track
 * of which values are bad.
 *
 * Small whole numbers add up exactly in any order, so they show a single dropped or doubled entry
 * that an error bound would hide. Real numbers show arithmetic that is too narrow or unstable.
 */
#include "tests/conformance/fill.h"

#include "tests/conformance/rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Indices, segments and splits ---- */

static const char *const spread_names[] = {"uniform", "skewed", "sorted", "equal",
                                           "runs",    "cyclic", "blocks", "ends"};

gr_spread gr_draw_spread(gr_trial *trial, gr_random *random, uint64_t entries, uint64_t groups)
{
    gr_spread drawn = {.kind = UNIFORM, .entries = entries, .groups = groups};
    if (!gr_random_one_in(random, 4))
        drawn.kind = (gr_spread_kind)gr_random_below(random, GR_COUNT(spread_names));
    drawn.current = gr_random_below(random, groups);
    drawn.run_bits = (unsigned)gr_random_between(random, 1, 13);
    trial->spread = spread_names[drawn.kind];
    return drawn;
}

uint64_t gr_next_group(gr_spread *from, gr_random *random, uint64_t entry)
{
    if (from->groups == 0)
        return 0;
    switch (from->kind) {
    case SKEWED: {
        double square = gr_random_unit(random);
        square *= square;
        return (uint64_t)(square * square * square * (double)from->groups);
    }
    case SORTED:
        return entry * from->groups / from->entries;
    case RUNS:
        if (gr_random_one_in(random, UINT64_C(1) << from->run_bits))
            from->current = gr_random_below(random, from->groups);
        return from->current;
    case EQUAL:
        return from->current;
    case CYCLIC:
        return from->groups - 1 - entry % from->groups;
    case BLOCKS:
        return (entry >> from->run_bits) % from->groups;
    case ENDS:
        return gr_random_one_in(random, 2) ? 0 : from->groups - 1;
    default:
        return gr_random_below(random, from->groups);
    }
}

uint64_t gr_draw_position(gr_random *random, uint64_t count)
{
    const uint64_t choices[] = {0, count - 1, gr_random_below(random, count),
                                gr_random_below(random, count)};
    return GR_PICK(random, choices);
}

/* Overwrites `count` values with ones that are near `bound`, far from it, or bad only in their
 * upper half. */
static void spoil(const gpureduce_array *array, gr_random *random, uint64_t bound, uint64_t count)
{
    for (uint64_t i = 0; i < count && array->rows; i++) {
        uint64_t at = gr_draw_position(random, array->rows);
        long double old = gr_load_element(array, at);
        const long double choices[] = {-1,       bound,     bound + 1,    old - 1,      old + 1,
                                       INFINITY, -INFINITY, old + 0x1p32, old - 0x1p32, -old};
        gr_store_element(array, at, GR_PICK(random, choices));
    }
}

static uint64_t draw_spoiled_count(gr_random *random, uint64_t entries, bool skipped)
{
    if (!gr_random_one_in(random, skipped ? 1 : 10))
        return 0;
    const uint64_t choices[] = {1, 1, 3, entries / 8, skipped ? 4 * entries : 2};
    return GR_PICK(random, choices);
}

static void spread_index(gr_trial *trial, gr_random *random, const gpureduce_array *array,
                         uint64_t groups)
{
    gr_spread from = gr_draw_spread(trial, random, array->rows, groups);
    for (uint64_t entry = 0; entry < array->rows; entry++)
        gr_store_element(array, entry, gr_next_group(&from, random, entry));
}

static void spoil_index(const gr_trial *trial, gr_random *random, const gpureduce_array *array,
                        uint64_t groups)
{
    bool skipped =
        (trial->job.flags | trial->plan_flags) & (GPUREDUCE_SKIP_INVALID | GPUREDUCE_ZERO_INVALID);
    spoil(array, random, groups, draw_spoiled_count(random, array->rows, skipped));
}

static void flatten(gpureduce_array *array)
{
    *array = gpureduce_array_at(array->data, array->dtype, gr_array_elements(array), 1);
}

static void fill_index(gr_trial *trial, gr_random *random, const gpureduce_array *array,
                       uint64_t groups)
{
    gpureduce_array flat = *array;
    if (!array->dtype)
        return;
    flatten(&flat);
    spread_index(trial, random, &flat, groups);
    spoil_index(trial, random, &flat, groups);
}

static void fill_segments(gr_trial *trial, gr_random *random, const gpureduce_job *job)
{
    uint64_t entries = gr_job_entries(job);
    uint64_t groups = gr_job_groups(job);
    gr_spread from = gr_draw_spread(trial, random, entries, groups);
    uint64_t *lengths = gr_must_allocate(groups, sizeof *lengths);
    for (uint64_t entry = 0; entry < entries; entry++)
        lengths[gr_next_group(&from, random, entry)]++;

    const gpureduce_array *array = job->offsets.dtype ? &job->offsets : &job->lengths;
    uint64_t total = 0;
    for (uint64_t i = 0; i < array->rows; i++) {
        gr_store_element(array, i, job->offsets.dtype ? total : lengths[i]);
        total += i < groups ? lengths[i] : 0;
    }
    free(lengths);
    spoil(array, random, entries, draw_spoiled_count(random, array->rows, false));
}

static void fill_splits(gr_trial *trial, gr_random *random, const gpureduce_job *job)
{
    uint64_t align = job->align ? job->align : 1;
    uint64_t room = INT64_MAX;
    for (int k = 0; k < GPUREDUCE_MAX_OUTPUTS && job->outputs[k].array.dtype; k++) {
        uint64_t fits = (uint64_t)gr_largest(job->outputs[k].array.dtype) /
                        (job->outputs[k].stride ? job->outputs[k].stride : 1);
        room = fits < room ? fits : room;
    }
    /* Splits of up to twice their share overflow half the time, near the end. */
    uint64_t share = room / align / (job->x.rows ? job->x.rows : 1);
    const uint64_t choices[] = {share < 9 ? share : 9, share, share, 2 * share + (share == 0)};
    uint64_t most = GR_PICK(random, choices);
    uint64_t held = (uint64_t)gr_largest(job->x.dtype) / align;
    for (uint64_t i = 0; i < job->x.rows; i++)
        gr_store_element(&job->x, i,
                         align * gr_random_below(random, (most < held ? most : held) + 1));
    spoil(&job->x, random, align, gr_random_one_in(random, 5) ? 2 : 0);
    trial->values = "splits";
}

/* ---- Values ---- */

static const char *const style_names[] = {"whole", "ties",     "negative", "ramp",
                                          "real",  "positive", "shifted",  "wide"};

static double draw_sign(gr_random *random)
{
    return (double)(int)(gr_random_next(random) & 2) - 1;
}

static long double draw_wide(gr_random *random, gpureduce_dtype dtype)
{
    if (gr_dtype_is_integer(dtype))
        return (int64_t)gr_random_next(random) >> (dtype == GPUREDUCE_I32 ? 32 : 0);
    return (gr_random_unit(random) - 0.5) * (double)(1 << gr_random_below(random, 20)) / 1024;
}

static long double draw_value(gr_random *random, gr_style kind, gpureduce_dtype dtype, uint64_t at)
{
    double scale = gr_dtype_is_integer(dtype) ? 1000 : 4;
    switch (kind) {
    case WHOLE:
        return draw_sign(random) * (double)gr_random_between(random, 1, 3);
    case TIES:
        return gr_random_one_in(random, 64) ? draw_sign(random) : 0 * draw_sign(random);
    case NEGATIVE:
        return gr_random_between(random, -3, -1);
    case RAMP:
        return (int64_t)(at % 50021) - 20000;
    case REAL:
        return (2 * gr_random_unit(random) - 1) * scale;
    case POSITIVE:
        return gr_random_unit(random) * scale;
    case SHIFTED: /* far enough from zero to ruin a variance by the sum of squares */
        return (double)(1 << gr_format_of(dtype).precision / 2) * 8 + gr_random_unit(random) * 8;
    default:
        return draw_wide(random, dtype);
    }
}

/* Factors whose product stays in range in any order over about `run` of them, or, as integers,
 * are odd, so that it wraps and does not end at zero. */
static long double draw_factor(gr_random *random, gr_style kind, gpureduce_dtype dtype,
                               uint64_t run)
{
    double sign = draw_sign(random);
    if (gr_dtype_is_integer(dtype))
        return (int64_t)draw_value(random, kind, dtype, run) | 1;
    if (gr_random_below(random, run) >= 32)
        return kind < REAL ? sign : sign * (1 + (gr_random_unit(random) - 0.5) * 32 / (double)run);
    double size = kind < REAL ? 2 : 1 + gr_random_unit(random);
    return gr_random_one_in(random, 2) ? sign * size : sign / size;
}

/* The largest finite values are left out where they would overflow in one order and not in
 * another, and subnormals where they may be flushed. */
static long double draw_special(gr_random *random, const gpureduce_job *job,
                                const gpureduce_array *array)
{
    enum { HARMLESS = 6 };
    gr_format format = gr_format_of(array->dtype);
    long double largest = gr_largest(array->dtype);
    const long double specials[] = {
        NAN,       INFINITY, -INFINITY,
        -INFINITY, 0.0,      -0.0,
        largest,   -largest, ldexpl(1, format.least - format.precision + 1)};
    bool folds = gr_operation(job->operation)->operators || job->operation == GPUREDUCE_ADD ||
                 job->operation == GPUREDUCE_DOT || array != &job->x;
    bool orders = job->op >= GPUREDUCE_MIN && job->op <= GPUREDUCE_ARGMAX;
    bool any = !folds || orders || job->op == GPUREDUCE_LOGSUMEXP;
    return specials[gr_random_below(random, any ? GR_COUNT(specials) : HARMLESS)];
}

static void add_specials(gr_trial *trial, gr_random *random, const gpureduce_job *job,
                         const gpureduce_array *array)
{
    uint64_t count = gr_array_elements(array);
    if (count == 0 || !gr_random_one_in(random, array == &job->x ? 4 : 10))
        return;
    trial->has_specials = true;
    long double specials[3];
    for (size_t i = 0; i < GR_COUNT(specials); i++)
        specials[i] = draw_special(random, job, array);
    uint64_t kinds = 1 + gr_random_below(random, GR_COUNT(specials));
    const uint64_t amounts[] = {1, 3, 3, count / 64 + 1, count / 4 + 1, count};
    uint64_t amount = GR_PICK(random, amounts);
    for (uint64_t i = 0; i < amount; i++)
        gr_store_element(array, amount == count ? i : gr_draw_position(random, count),
                         specials[gr_random_below(random, kinds)]);
}

/* Stores a NaN of any sign and payload, which may be a signalling one. */
static void store_any_nan(gr_random *random, const gpureduce_array *array, uint64_t at)
{
    unsigned size = gr_dtype_size(array->dtype);
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    uint64_t payloads = (UINT64_C(1) << (gr_format_of(array->dtype).precision - 1)) - 1;
    const uint64_t choices[] = {1, payloads, 1 + gr_random_below(random, payloads)};
    uint64_t bits = (sign - 1 - payloads) | GR_PICK(random, choices);
    bits |= gr_random_one_in(random, 2) ? sign : 0;
    memcpy((char *)array->data + at * size, &bits, size);
}

/* Makes some of the values NaN, or -inf for a softmax, in runs that may empty whole groups. */
static void add_gaps(gr_trial *trial, gr_random *random, const gpureduce_job *job)
{
    static const double shares[] = {0, 0.001, 0.05, 0.3, 0.3, 0.7, 0.98, 1};
    const gpureduce_array *x = &job->x;
    const uint64_t runs[] = {1, 1, 1, x->cols, 7 * x->cols, 3000};
    double share = GR_PICK(random, shares);
    uint64_t run = GR_PICK(random, runs);
    bool missing = false;
    trial->has_specials |= share > 0;
    for (uint64_t at = 0; at < gr_array_elements(x); at++) {
        if (at % run == 0)
            missing = gr_random_unit(random) < share;
        if (missing && job->operation == GPUREDUCE_SOFTMAX)
            gr_store_element(x, at, -INFINITY);
        else if (missing)
            store_any_nan(random, x, at);
    }
}

static bool wants_gaps(gr_random *random, const gpureduce_job *job)
{
    bool copies =
        job->op == GPUREDUCE_FIRST || job->op == GPUREDUCE_LAST || job->operation == GPUREDUCE_TOPK;
    return gr_dtype_is_float(job->x.dtype) &&
           ((job->flags & (GPUREDUCE_SKIP_NAN | GPUREDUCE_ZERO_MASKED)) ||
            (copies && gr_random_one_in(random, 3)));
}

/* About how many values one result folds, at most or on average. */
static uint64_t draw_run(gr_random *random, const gpureduce_job *job)
{
    uint64_t run = gr_job_entries(job);
    if (job->operation == GPUREDUCE_REDUCE && job->per != GPUREDUCE_PER_COLUMN)
        return job->per == GPUREDUCE_PER_ROW ? job->x.cols : gr_array_elements(&job->x);
    if (job->operation != GPUREDUCE_REDUCE && job->operation != GPUREDUCE_SCAN &&
        gr_random_one_in(random, 4))
        return run / (gr_job_groups(job) + 1);
    return run;
}

/* Any codes, with a scale and bias of the style. Some rows of x get a special one. */
static void fill_packed(gr_random *random, const gpureduce_job *job, const gpureduce_array *array,
                        gr_style kind)
{
    for (uint64_t at = 0; at < gr_array_bytes(array); at++)
        ((unsigned char *)array->data)[at] = (unsigned char)gr_random_next(random);
    for (uint64_t row = 0; row < array->rows; row++) {
        double scale = (double)draw_value(random, kind, GPUREDUCE_F16, row);
        double bias = (double)draw_value(random, kind, GPUREDUCE_F16, row);
        gr_store_scale_and_bias(array, row, kind < RAMP ? scale : scale / 100, bias);
    }
    while (array == &job->x && array->rows && gr_random_one_in(random, 5)) {
        double pair[] = {1, 1};
        GR_PICK(random, pair) = GR_PICK(random, ((double[]){NAN, INFINITY, -INFINITY}));
        gr_store_scale_and_bias(array, gr_draw_position(random, array->rows), pair[0], pair[1]);
    }
}

void gr_fill_values(gr_trial *trial, gr_random *random, const gpureduce_job *job,
                    const gpureduce_array *array, gr_style kind)
{
    if (gr_dtype_is_quantised(array->dtype)) {
        fill_packed(random, job, array, kind);
        return;
    }
    uint64_t run = draw_run(random, job) + 1;
    for (uint64_t at = 0; at < gr_array_elements(array); at++)
        gr_store_element(array, at,
                         job->op == GPUREDUCE_PROD ? draw_factor(random, kind, array->dtype, run)
                                                   : draw_value(random, kind, array->dtype, at));
    add_specials(trial, random, job, array);
    if (array == &job->x && wants_gaps(random, job))
        add_gaps(trial, random, job);
}

/* Samples inside bins, on their edges, one step to either side of those, and out of range. */
static void fill_samples(gr_trial *trial, gr_random *random, const gpureduce_job *job)
{
    uint64_t count = gr_array_elements(&job->x);
    gr_spread from = gr_draw_spread(trial, random, count, job->out.rows);
    double step = (job->hi - job->lo) / (double)job->out.rows;
    double nudge = ldexp(1, 1 - gr_format_of(job->x.dtype).precision);
    uint64_t rarity = gr_random_one_in(random, 2) ? 2 : 100;
    for (uint64_t at = 0; at < count; at++) {
        double place = (double)gr_next_group(&from, random, at);
        double scale = 1;
        if (gr_random_one_in(random, rarity)) {
            place += (double)gr_random_between(random, -1, 2);
            scale += nudge * (double)gr_random_between(random, -1, 1);
        } else {
            place += gr_random_unit(random);
        }
        gr_store_element(&job->x, at, (place * step + job->lo) * scale);
    }
    add_specials(trial, random, job, &job->x);
}

/* ---- Tables ---- */

/* Makes rows that are hard to quantise: tiny ones, constant ones, and ones with a tiny range. */
static void squeeze_rows(gr_random *random, const gpureduce_array *x)
{
    for (uint64_t row = 0; row < x->rows; row++) {
        int shift = (int)gr_random_below(random, gr_random_one_in(random, 4) ? 160 : 30);
        double centre = gr_random_one_in(random, 2) ? 0 : (double)draw_wide(random, x->dtype);
        for (uint64_t at = row * x->cols; at < (row + 1) * x->cols; at++)
            gr_store_element(x, at, centre + ldexpl(gr_load_element(x, at), -shift));
    }
}

/* Moves values to halfway between two of `dtype`, or so near it that rounding twice goes wrong. */
static void approach_ties(gr_random *random, const gpureduce_array *x, gpureduce_dtype dtype)
{
    for (uint64_t at = 0; at < gr_array_elements(x); at++) {
        int exponent = 0;
        long double fraction = frexpl(gr_round_to(dtype, gr_load_element(x, at)), &exponent);
        fraction += ldexpl(1, -gr_format_of(dtype).precision - 1);
        fraction += 0x1p-45 * (double)gr_random_between(random, -1, 1);
        gr_store_element(x, at, ldexpl(fraction, exponent));
    }
}

static void fill_converted(gr_trial *trial, gr_random *random, const gpureduce_job *job)
{
    if (job->x.dtype == job->out.dtype || !gr_random_one_in(random, 3))
        return;
    bool quantises = gr_dtype_is_quantised(job->out.dtype);
    trial->values = quantises ? "squeezed" : "halfway";
    if (quantises)
        squeeze_rows(random, &job->x);
    else
        approach_ties(random, &job->x, job->out.dtype);
}

/* How many of the `left` ids a table's bags take, even if their lengths are bad. */
static uint64_t ids_of_table(const gpureduce_job *job, size_t number, uint64_t left)
{
    if (number + 1 == job->table_count)
        return left;
    uint64_t bags = job->out.rows;
    uint64_t ids = 0;
    for (uint64_t bag = 0; bag < bags; bag++)
        ids += (uint64_t)gr_load_integer(&job->lengths, number * bags + bag);
    return ids < left ? ids : left;
}

static void fill_lookup(gr_trial *trial, gr_random *random, gpureduce_job *job, gr_style kind)
{
    flatten(&job->index);
    flatten(&job->lengths);
    if (job->lengths.dtype)
        fill_segments(trial, random, job);
    for (uint64_t number = 0, first = 0; number < job->table_count; number++) {
        gpureduce_array table = gr_trial_table(trial, number, trial->before);
        gpureduce_array ids =
            gr_rows_of(&job->index, first, ids_of_table(job, number, job->index.rows - first));
        gr_fill_values(trial, random, job, &table, kind);
        spread_index(trial, random, &ids, table.rows);
        first += ids.rows;
    }
    spoil_index(trial, random, &job->index,
                trial->tables[gr_random_below(random, job->table_count)].rows);
    if (job->flags & GPUREDUCE_SKIP_PADDING)
        for (uint64_t left = gr_random_below(random, job->index.rows); left > 0; left--)
            gr_store_element(
                &job->index, gr_draw_position(random, job->index.rows),
                gr_round_to(job->index.dtype, job->padding) == job->padding ? job->padding : 0);
}

/* ---- Any job ---- */

/* The number of things that `index` chooses among. */
static uint64_t index_bound(const gpureduce_job *job)
{
    if (job->operation == GPUREDUCE_DOT)
        return job->y.rows;
    return job->operation == GPUREDUCE_GATHER ? job->x.rows : gr_job_groups(job);
}

void gr_trial_fill(gr_trial *trial, unsigned variant)
{
    gr_random random = {trial->seed + ((uint64_t)(variant + 1) << 48)};
    gpureduce_job job = gr_trial_job(trial, trial->before);
    gr_style kind = (gr_style)gr_random_below(&random, GR_COUNT(style_names));
    if (gr_random_one_in(&random, 4))
        kind = WHOLE;
    trial->values = style_names[kind];
    trial->spread = "none";
    trial->has_specials = false;

    if (job.operation == GPUREDUCE_OFFSETS)
        fill_splits(trial, &random, &job);
    else if (job.operation == GPUREDUCE_HISTOGRAM)
        fill_samples(trial, &random, &job);
    else if (job.operation == GPUREDUCE_BINCOUNT)
        fill_index(trial, &random, &job.x, job.out.rows);
    else if (job.operation == GPUREDUCE_LOOKUP)
        fill_lookup(trial, &random, &job, kind);
    else if (job.operation == GPUREDUCE_GROUPBY)
        gr_fill_groupby(trial, &random, &job, kind);
    else if (job.operation == GPUREDUCE_HISTOGRAMDD)
        gr_fill_grid(trial, &random, &job);
    else if (job.x.dtype)
        gr_fill_values(trial, &random, &job, &job.x, kind);
    if (job.y.dtype)
        gr_fill_values(trial, &random, &job, &job.y, kind == TIES ? WHOLE : kind);
    if (job.operation == GPUREDUCE_SET)
        fill_converted(trial, &random, &job);

    if (job.weights.dtype)
        gr_fill_values(trial, &random, &job, &job.weights, kind == TIES ? WHOLE : kind);
    if (gr_updates_out(&job))
        gr_fill_values(trial, &random, &job, &job.out, kind);
    if (job.operation == GPUREDUCE_LOOKUP)
        return;
    fill_index(trial, &random, &job.gather, job.x.rows);
    fill_index(trial, &random, &job.index, index_bound(&job));
    if (job.offsets.dtype || job.lengths.dtype)
        fill_segments(trial, &random, &job);
}
