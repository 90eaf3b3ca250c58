/* Each operation in the plainest way: list the values of one result, fold them, and compare. */
#include "tests/conformance/reference.h"

#include "tests/conformance/comparison.h"
#include "tests/conformance/pool.h"
#include "tests/conformance/rows.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Along an axis ---- */

/* For a reduce or a dense softmax. */
static void compare_lines(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    gr_axis way = gr_axis_of(job, &job->x);
    for (uint64_t line = 0; line < way.lines; line++) {
        gr_list_line(check, &way, line);
        if (job->operation == GPUREDUCE_SOFTMAX)
            gr_expect_softmax(check);
        else
            gr_expect_fold(check, line);
    }
}

static void compare_run(gr_comparison *check, uint64_t first, uint64_t length, uint64_t along)
{
    const gpureduce_job *job = &check->given;
    gr_tally tally = gr_tally_start(&check->rules);
    for (uint64_t i = 0; i < length; i++) {
        uint64_t at = first + (job->flags & GPUREDUCE_REVERSE ? length - 1 - i : i) * along;
        if (job->flags & GPUREDUCE_EXCLUSIVE)
            gr_expect(check, GR_OUT, at, gr_tally_answer(&tally));
        long double value = gr_load_element(&job->x, at);
        if (!isnan(value) || !(job->flags & GPUREDUCE_SKIP_NAN))
            gr_tally_add(&tally, value);
        if (!(job->flags & GPUREDUCE_EXCLUSIVE))
            gr_expect(check, GR_OUT, at, gr_tally_answer(&tally));
    }
}

static void compare_scan(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    gr_axis way = gr_axis_of(job, &job->x);
    bool divided = job->offsets.dtype || job->lengths.dtype;
    for (uint64_t run = 0, start = 0; start < way.length; run++) {
        uint64_t length = divided ? gr_segment_length(job, run) : way.length;
        for (uint64_t line = 0; line < way.lines && length; line++)
            compare_run(check, line * way.between + start * way.along, length, way.along);
        start += length;
    }
}

/* ---- In groups ---- */

static void compare_grouped(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    uint64_t entries =
        job->operation == GPUREDUCE_HISTOGRAM ? gr_array_elements(&job->x) : gr_job_entries(job);
    gr_grouping sorted = gr_sort_entries(job, entries, 0);
    for (uint64_t group = 0; group < sorted.groups; group++)
        gr_compare_group(check, &sorted, group);
    if (job->operation == GPUREDUCE_SOFTMAX)
        for (uint64_t i = sorted.starts[sorted.groups]; i < entries; i++)
            gr_expect_filled_row(check, sorted.entries[i]);
    gr_grouping_free(&sorted);
}

static void compare_elementwise(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    for (uint64_t column = 0; column < job->x.cols; column++) {
        gr_grouping sorted = gr_sort_entries(job, job->x.rows, column);
        for (uint64_t group = 0; group < sorted.groups; group++)
            gr_compare_cell(check, &sorted, group, column);
        gr_grouping_free(&sorted);
    }
}

/* ---- Tables ---- */

static void expect_bytes(gr_trial *trial, const gr_comparison *check, uint64_t row,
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
static void compare_set_row(gr_trial *trial, gr_comparison *check, uint64_t row, uint64_t entry)
{
    const gpureduce_job *job = &check->given;
    uint64_t cols = job->x.cols;
    if (job->x.dtype != job->out.dtype && gr_dtype_is_float(job->out.dtype)) {
        for (uint64_t column = 0; column < cols; column++)
            gr_expect(check, GR_OUT, row * cols + column,
                      gr_exactly(gr_load_element(&job->x, entry * cols + column)));
        return;
    }
    gpureduce_array wanted = gpureduce_array_at(NULL, job->out.dtype, 1, cols);
    wanted.data = gr_must_allocate(gr_array_bytes(&wanted), 1);
    gr_set_row(&wanted, 0, &job->x, entry);
    expect_bytes(trial, check, row, &wanted, "which is set");
    free(wanted.data);
}

static void compare_write(gr_trial *trial, gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    gr_grouping sorted = gr_sort_entries(job, job->x.rows, 0);
    for (uint64_t row = 0; row < sorted.groups; row++) {
        const uint64_t *entries = sorted.entries + sorted.starts[row];
        uint64_t count = sorted.starts[row + 1] - sorted.starts[row];
        gpureduce_array old = gr_rows_of(&job->out, row, 1);
        if (count == 0)
            expect_bytes(trial, check, row, &old, "which no entry names");
        else if (job->operation == GPUREDUCE_SET)
            compare_set_row(trial, check, row, entries[count - 1]);
        else
            gr_compare_group(check, &sorted, row);
    }
    gr_grouping_free(&sorted);
}

static void compare_lookup(gr_trial *trial, gr_comparison *check)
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

static void compare_rows(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    uint64_t cols = job->x.cols;
    for (uint64_t at = 0; at < gr_array_elements(&job->out); at++) {
        uint64_t place = job->flags & GPUREDUCE_ELEMENTWISE ? at : at / cols;
        uint64_t row = job->index.dtype ? gr_load_below(&job->index, place, job->x.rows) : place;
        if (row == GR_DROPPED)
            gr_expect(check, GR_OUT, at, gr_exactly(job->fill));
        else
            gr_expect_copy(check, GR_OUT, at, &job->x, row * cols + at % cols);
    }
    if (job->flags & GPUREDUCE_RESET)
        for (uint64_t at = 0; at < gr_array_elements(&job->x); at++)
            gr_expect(check, GR_X, at, gr_exactly(job->fill));
}

static void compare_offsets(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    for (int k = 0; k < GPUREDUCE_MAX_OUTPUTS && job->outputs[k].array.dtype; k++) {
        const gpureduce_offsets_output *output = &job->outputs[k];
        long double total = 0;
        if (output->leading_zero)
            gr_expect(check, GR_OUTPUTS + k, 0, gr_exactly(0));
        for (uint64_t i = 0; i < job->x.rows; i++) {
            total += (long double)gr_padded(job, gr_load_integer(&job->x, i));
            gr_expect(check, GR_OUTPUTS + k, i + output->leading_zero,
                      gr_exactly(total * (output->stride ? output->stride : 1)));
        }
    }
}

void gr_reference_compare(gr_trial *trial)
{
    gpureduce_job given = gr_trial_job(trial, trial->before);
    gr_comparison check = {.got = gr_trial_job(trial, trial->after), .out_field = GR_OUT};
    gpureduce_operation operation = given.operation;
    gr_comparison_start(&check, &given, trial->planned);
    if (operation == GPUREDUCE_REDUCE || (operation == GPUREDUCE_SOFTMAX && given.per))
        compare_lines(&check);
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
    else if (operation == GPUREDUCE_GROUPBY)
        gr_compare_groupby(&check);
    else if (operation == GPUREDUCE_TOPK)
        gr_compare_topk(&check);
    else if (operation == GPUREDUCE_ROUTE)
        gr_compare_route(&check);
    else if (operation == GPUREDUCE_DOT)
        gr_compare_dot(&check);
    else if (given.flags & GPUREDUCE_ELEMENTWISE)
        compare_elementwise(&check);
    else
        compare_grouped(&check);
    gr_comparison_free(&check);
    if (check.wrong)
        gr_complain_of_results(trial, &check);
}
