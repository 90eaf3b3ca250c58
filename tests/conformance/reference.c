/* Each operation in the plainest way: list the values of one result, fold them, and compare. */
#include "tests/conformance/reference.h"

#include "tests/conformance/fold.h"
#include "tests/conformance/pool.h"
#include "tests/conformance/rows.h"
#include "tests/support/fields.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DROPPED UINT64_MAX

typedef struct comparison {
    gpureduce_job given, got; /* the job in the image before and after it ran */
    gr_rules rules;
    long double *values; /* of one result, with room for one more */
    uint64_t wrong;
    /* The lowest wrong element of the first output that has one, and the highest. */
    unsigned field;
    uint64_t first, last;
    gr_answer wanted;
} comparison;

/* Entries in order of their group, and within it, in their own order. */
typedef struct grouping {
    uint64_t groups;
    uint64_t *starts, *entries;
} grouping;

static void note_wrong(comparison *check, unsigned field, uint64_t at, const gr_answer *wanted)
{
    if (check->wrong++ == 0) {
        check->field = field;
        check->first = UINT64_MAX;
    }
    if (field != check->field)
        return;
    if (at < check->first) {
        check->first = at;
        check->wanted = *wanted;
    }
    check->last = at > check->last ? at : check->last;
}

static void expect(comparison *check, unsigned field, uint64_t at, gr_answer wanted)
{
    const gpureduce_array *array = gr_field_array(&check->got, field);
    if (!gr_agrees(array->dtype, gr_load_element(array, at), &wanted))
        note_wrong(check, field, at, &wanted);
}

static void expect_copy(comparison *check, uint64_t at, uint64_t source)
{
    size_t size = gr_dtype_size(check->given.x.dtype);
    if (memcmp((char *)check->got.out.data + at * size, (char *)check->given.x.data + source * size,
               size) != 0) {
        gr_answer wanted = gr_exactly(gr_load_element(&check->given.x, source));
        note_wrong(check, GR_OUT, at, &wanted);
    }
}

static long double empty_result(const gpureduce_job *job)
{
    switch (job->op) {
    case GPUREDUCE_SUM:
        return 0;
    case GPUREDUCE_PROD:
        return 1;
    case GPUREDUCE_LOGSUMEXP:
        return -INFINITY;
    default:
        return job->fill;
    }
}

/* out[at] is the fold of `count` values, whose positions are given, or else count from 0. */
static void expect_fold(comparison *check, uint64_t at, uint64_t count, const uint64_t *positions)
{
    const gpureduce_job *job = &check->given;
    uint64_t winner = 0;
    if (gr_updates_out(job))
        check->values[count++] = gr_load_element(&job->out, at);
    gr_answer answer = count ? gr_fold(&check->rules, check->values, count, &winner)
                             : gr_exactly(empty_result(job));
    bool wants_position = job->op == GPUREDUCE_ARGMIN || job->op == GPUREDUCE_ARGMAX;
    if (!wants_position)
        expect(check, GR_OUT, at, answer);
    if (wants_position || job->positions.dtype) {
        int64_t position = count == 0 ? -1 : (int64_t)(positions ? positions[winner] : winner);
        expect(check, wants_position ? GR_OUT : GR_POSITIONS, at, gr_exactly(position));
    }
}

/* ---- Along an axis ---- */

/* Element i of line k is at k * between + i * along. */
typedef struct axis {
    uint64_t lines, length, between, along;
} axis;

static axis axis_of(const gpureduce_job *job)
{
    uint64_t rows = job->x.rows;
    uint64_t cols = job->x.cols;
    if (job->per == GPUREDUCE_WHOLE)
        return (axis){1, rows * cols, 0, 1};
    return job->per == GPUREDUCE_PER_ROW ? (axis){rows, cols, cols, 1}
                                         : (axis){cols, rows, 1, cols};
}

static uint64_t segment_length(const gpureduce_job *job, uint64_t group)
{
    if (job->lengths.dtype)
        return (uint64_t)gr_load_integer(&job->lengths, group);
    return (uint64_t)(gr_load_integer(&job->offsets, group + 1) -
                      gr_load_integer(&job->offsets, group));
}

static void compare_reduce(comparison *check)
{
    axis way = axis_of(&check->given);
    check->values = gr_must_allocate(way.length + 1, sizeof *check->values);
    for (uint64_t line = 0; line < way.lines; line++) {
        for (uint64_t i = 0; i < way.length; i++)
            check->values[i] = gr_load_element(&check->given.x, line * way.between + i * way.along);
        expect_fold(check, line, way.length, NULL);
    }
}

static void compare_run(comparison *check, uint64_t first, uint64_t length, uint64_t along)
{
    const gpureduce_job *job = &check->given;
    gr_tally tally = gr_tally_start(&check->rules);
    for (uint64_t i = 0; i < length; i++) {
        uint64_t at = first + (job->flags & GPUREDUCE_REVERSE ? length - 1 - i : i) * along;
        if (job->flags & GPUREDUCE_EXCLUSIVE)
            expect(check, GR_OUT, at, gr_tally_answer(&tally));
        gr_tally_add(&tally, gr_load_element(&job->x, at));
        if (!(job->flags & GPUREDUCE_EXCLUSIVE))
            expect(check, GR_OUT, at, gr_tally_answer(&tally));
    }
}

static void compare_scan(comparison *check)
{
    const gpureduce_job *job = &check->given;
    axis way = axis_of(job);
    bool divided = job->offsets.dtype || job->lengths.dtype;
    for (uint64_t run = 0, start = 0; start < way.length; run++) {
        uint64_t length = divided ? segment_length(job, run) : way.length;
        for (uint64_t line = 0; line < way.lines && length; line++)
            compare_run(check, line * way.between + start * way.along, length, way.along);
        start += length;
    }
}

/* ---- In groups ---- */

static uint64_t load_below(const gpureduce_array *array, uint64_t at, uint64_t bound)
{
    int64_t value = gr_load_integer(array, at);
    return value >= 0 && value < (int64_t)bound ? (uint64_t)value : DROPPED;
}

/* NumPy's edges: linspace(lo, hi, bins + 1), in f32 unless the samples need f64. */
static double bin_edge(const gpureduce_job *job, uint64_t i)
{
    double step = (job->hi - job->lo) / (double)job->out.rows;
    double edge = i == job->out.rows ? job->hi : (double)i * step + job->lo;
    return job->x.dtype == GPUREDUCE_F64 || gr_dtype_is_integer(job->x.dtype) ? edge : (float)edge;
}

static void find_bins(const gpureduce_job *job, uint64_t entries, uint64_t *group_of)
{
    uint64_t bins = job->out.rows;
    double *edges = gr_must_allocate(bins + 1, sizeof *edges);
    for (uint64_t i = 0; i <= bins; i++)
        edges[i] = bin_edge(job, i);
    for (uint64_t entry = 0; entry < entries; entry++) {
        double sample = (double)gr_load_element(&job->x, entry);
        uint64_t bin = 0;
        for (uint64_t span = bins; span > 1; span -= span / 2)
            bin += sample >= edges[bin + span / 2] ? span / 2 : 0;
        group_of[entry] = sample >= edges[0] && sample <= edges[bins] ? bin : DROPPED;
    }
    free(edges);
}

static uint64_t *find_groups(const gpureduce_job *job, uint64_t entries)
{
    uint64_t *group_of = gr_must_allocate(entries, sizeof *group_of);
    uint64_t groups = gr_job_groups(job);
    if (job->operation == GPUREDUCE_HISTOGRAM) {
        find_bins(job, entries, group_of);
    } else if (job->offsets.dtype || job->lengths.dtype) {
        for (uint64_t group = 0, entry = 0; group < groups; group++)
            for (uint64_t left = segment_length(job, group); left > 0; left--)
                group_of[entry++] = group;
    } else {
        for (uint64_t entry = 0; entry < entries; entry++)
            group_of[entry] = load_below(job->index.dtype ? &job->index : &job->x, entry, groups);
    }
    for (uint64_t entry = 0; entry < job->gather.rows; entry++)
        if (load_below(&job->gather, entry, job->x.rows) == DROPPED)
            group_of[entry] = DROPPED;
    return group_of;
}

/* A counting sort. Dropped entries form one more group, after the others. */
static grouping sort_entries(const gpureduce_job *job, uint64_t entries)
{
    uint64_t groups = gr_job_groups(job);
    uint64_t *group_of = find_groups(job, entries);
    grouping sorted = {groups, gr_must_allocate(groups + 3, sizeof *sorted.starts),
                       gr_must_allocate(entries, sizeof *sorted.entries)};
    for (uint64_t entry = 0; entry < entries; entry++) {
        if (group_of[entry] == DROPPED)
            group_of[entry] = groups;
        sorted.starts[group_of[entry] + 2]++;
    }
    for (uint64_t i = 1; i < groups + 3; i++)
        sorted.starts[i] += sorted.starts[i - 1];
    for (uint64_t entry = 0; entry < entries; entry++)
        sorted.entries[sorted.starts[group_of[entry] + 1]++] = entry;
    free(group_of);
    return sorted;
}

static bool is_counting(const gpureduce_job *job)
{
    return job->operation == GPUREDUCE_HISTOGRAM || job->operation == GPUREDUCE_BINCOUNT;
}

static long double entry_value(const comparison *check, uint64_t entry, uint64_t column)
{
    const gpureduce_job *job = &check->given;
    if (is_counting(job))
        return job->weights.dtype ? gr_load_element(&job->weights, entry) : 1;
    uint64_t row = job->gather.dtype ? (uint64_t)gr_load_integer(&job->gather, entry) : entry;
    long double x = gr_load_element(&job->x, row * job->x.cols + column);
    return job->weights.dtype ? gr_weigh(&check->rules, gr_load_element(&job->weights, entry), x)
                              : x;
}

static void compare_group(comparison *check, uint64_t group, const uint64_t *entries,
                          uint64_t count)
{
    uint64_t cols = check->given.out.cols;
    for (uint64_t column = 0; column < cols; column++) {
        for (uint64_t i = 0; i < count; i++)
            check->values[i] = entry_value(check, entries[i], column);
        if (check->given.operation != GPUREDUCE_SOFTMAX) {
            expect_fold(check, group * cols + column, count, entries);
            continue;
        }
        gr_exponentials sums = gr_exponentials_of(&check->rules, check->values, count);
        for (uint64_t i = 0; i < count; i++)
            expect(check, GR_OUT, entries[i] * cols + column,
                   gr_softmax(&check->rules, &sums, check->values[i]));
    }
}

static void expect_filled_row(comparison *check, uint64_t row)
{
    uint64_t cols = check->given.out.cols;
    for (uint64_t column = 0; column < cols; column++)
        expect(check, GR_OUT, row * cols + column, gr_exactly(check->given.fill));
}

static void compare_grouped(comparison *check)
{
    const gpureduce_job *job = &check->given;
    uint64_t entries = is_counting(job) ? gr_array_elements(&job->x) : gr_job_entries(job);
    grouping sorted = sort_entries(job, entries);
    check->values = gr_must_allocate(entries + 1, sizeof *check->values);
    for (uint64_t group = 0; group < sorted.groups; group++)
        compare_group(check, group, sorted.entries + sorted.starts[group],
                      sorted.starts[group + 1] - sorted.starts[group]);
    if (job->operation == GPUREDUCE_SOFTMAX)
        for (uint64_t i = sorted.starts[sorted.groups]; i < entries; i++)
            expect_filled_row(check, sorted.entries[i]);
    free(sorted.starts);
    free(sorted.entries);
}

/* ---- Tables ---- */

static void expect_bytes(gr_trial *trial, const comparison *check, uint64_t row,
                         const gpureduce_array *wanted, const char *what)
{
    const unsigned char *got = gr_rows_of(&check->got.out, row, 1).data;
    const unsigned char *bytes = wanted->data;
    uint64_t count = gr_array_bytes(wanted);
    if (memcmp(got, bytes, count) == 0)
        return;
    uint64_t at = 0;
    while (got[at] == bytes[at])
        at++;
    gr_trial_complain(trial,
                      "from row %" PRIu64 " of out (%s), byte %" PRIu64 " of %" PRIu64
                      " is 0x%02x, wanted 0x%02x",
                      row, what, at, count, got[at], bytes[at]);
}

/* A NaN that is converted may have any bits, so converted floats are compared by value. */
static void compare_set_row(gr_trial *trial, comparison *check, uint64_t row, uint64_t entry)
{
    const gpureduce_job *job = &check->given;
    uint64_t cols = job->x.cols;
    if (job->x.dtype != job->out.dtype && gr_dtype_is_float(job->out.dtype)) {
        for (uint64_t column = 0; column < cols; column++)
            expect(check, GR_OUT, row * cols + column,
                   gr_exactly(gr_load_element(&job->x, entry * cols + column)));
        return;
    }
    gpureduce_array wanted = gpureduce_array_at(check->values, job->out.dtype, 1, cols);
    gr_set_row(&wanted, 0, &job->x, entry);
    expect_bytes(trial, check, row, &wanted, "which is set");
}

static void compare_write(gr_trial *trial, comparison *check)
{
    const gpureduce_job *job = &check->given;
    grouping sorted = sort_entries(job, job->x.rows);
    /* A `set` uses this for the bytes of one row. */
    check->values = gr_must_allocate(job->x.rows + job->x.cols + 1, sizeof *check->values);
    for (uint64_t row = 0; row < sorted.groups; row++) {
        const uint64_t *entries = sorted.entries + sorted.starts[row];
        uint64_t count = sorted.starts[row + 1] - sorted.starts[row];
        gpureduce_array old = gr_rows_of(&job->out, row, 1);
        if (count == 0)
            expect_bytes(trial, check, row, &old, "which no entry names");
        else if (job->operation == GPUREDUCE_SET)
            compare_set_row(trial, check, row, entries[count - 1]);
        else
            compare_group(check, row, entries, count);
    }
    free(sorted.starts);
    free(sorted.entries);
}

static void compare_lookup(gr_trial *trial, comparison *check)
{
    gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    gpureduce_job job = check->given;
    uint64_t *rows = gr_must_allocate(gr_array_elements(&job.index), sizeof *rows);
    for (uint64_t at = 0; at < gr_array_elements(&job.index); at++)
        rows[at] = (uint64_t)gr_load_integer(&job.index, at);
    for (size_t i = 0; i < job.table_count; i++)
        tables[i] = gr_trial_table(trial, i, trial->before);
    job.tables = tables;
    job.out = check->got.out;
    gr_compare_lookup(&job, rows, trial->complaint, sizeof trial->complaint);
    free(rows);
}

/* ---- The rest ---- */

static void compare_rows(comparison *check)
{
    const gpureduce_job *job = &check->given;
    uint64_t cols = job->x.cols;
    for (uint64_t row = 0; row < job->out.rows; row++) {
        uint64_t source = job->index.dtype ? load_below(&job->index, row, job->x.rows) : row;
        if (source == DROPPED)
            expect_filled_row(check, row);
        for (uint64_t column = 0; column < cols && source != DROPPED; column++)
            expect_copy(check, row * cols + column, source * cols + column);
    }
    if (job->flags & GPUREDUCE_RESET)
        for (uint64_t at = 0; at < gr_array_elements(&job->x); at++)
            expect(check, GR_X, at, gr_exactly(job->fill));
}

static void compare_offsets(comparison *check)
{
    const gpureduce_job *job = &check->given;
    for (int k = 0; k < GPUREDUCE_MAX_OUTPUTS && job->outputs[k].array.dtype; k++) {
        const gpureduce_offsets_output *output = &job->outputs[k];
        long double total = 0;
        if (output->leading_zero)
            expect(check, GR_OUTPUTS + k, 0, gr_exactly(0));
        for (uint64_t i = 0; i < job->x.rows; i++) {
            total += gr_load_element(&job->x, i);
            expect(check, GR_OUTPUTS + k, i + output->leading_zero,
                   gr_exactly(total * (output->stride ? output->stride : 1)));
        }
    }
}

static gr_rules rules_of(const gr_trial *trial)
{
    const gpureduce_job *job = &trial->job;
    gr_rules rules = {job->op, job->x.dtype, job->ddof, job->weights.dtype != GPUREDUCE_NONE,
                      false};
    if (is_counting(job))
        rules.dtype = rules.weighted ? job->weights.dtype : GPUREDUCE_I64;
    bool adds = job->operation == GPUREDUCE_ADD;
    if (adds && job->out.dtype == GPUREDUCE_F64)
        rules.dtype = GPUREDUCE_F64;
    rules.any_order = (job->operation == GPUREDUCE_SCATTER || adds || is_counting(job)) &&
                      (job->op == GPUREDUCE_SUM || job->op == GPUREDUCE_MEAN) && !trial->planned &&
                      !(job->flags & GPUREDUCE_DETERMINISTIC);
    return rules;
}

static void complain_of_results(gr_trial *trial, const comparison *check)
{
    const gpureduce_array *array = gr_field_array(&check->got, check->field);
    int digits = gr_dtype_is_integer(array->dtype) || array->dtype == GPUREDUCE_F64 ? 19 : 9;
    const gr_answer *wanted = &check->wanted;
    gr_trial_complain(trial,
                      "%s[%" PRIu64 ",%" PRIu64 "] is %.*Lg, wanted %.*Lg within %.2Lg; %" PRIu64
                      " wrong, to row %" PRIu64,
                      gr_field_name(check->field), check->first / array->cols,
                      check->first % array->cols, digits, gr_load_element(array, check->first),
                      digits, wanted->value,
                      isfinite(wanted->value) ? wanted->high - wanted->value : 0, check->wrong,
                      check->last / array->cols);
}

void gr_reference_compare(gr_trial *trial)
{
    comparison check = {.given = gr_trial_job(trial, trial->before),
                        .got = gr_trial_job(trial, trial->after),
                        .rules = rules_of(trial)};
    gpureduce_operation operation = trial->job.operation;
    if (operation == GPUREDUCE_REDUCE)
        compare_reduce(&check);
    else if (operation == GPUREDUCE_SCAN)
        compare_scan(&check);
    else if (operation == GPUREDUCE_SET || operation == GPUREDUCE_ADD)
        compare_write(trial, &check);
    else if (operation == GPUREDUCE_LOOKUP)
        compare_lookup(trial, &check);
    else if (gr_dtype_is_quantised(trial->job.x.dtype))
        expect_bytes(trial, &check, 0, &check.given.x, "a copy");
    else if (operation == GPUREDUCE_GATHER || operation == GPUREDUCE_COPY)
        compare_rows(&check);
    else if (operation == GPUREDUCE_OFFSETS)
        compare_offsets(&check);
    else
        compare_grouped(&check);
    free(check.values);
    if (check.wrong)
        complain_of_results(trial, &check);
}
