/* What groupby, topk, route and dot must give. */
#include "tests/conformance/comparison.h"
#include "tests/conformance/reference.h"

#include <math.h>

/* Expects the same value in all of an output's elements from `first` on. */
static void expect_rest(gr_comparison *check, unsigned field, uint64_t first, int value)
{
    for (uint64_t at = first; at < gr_array_elements(gr_field_array(&check->got, field)); at++)
        gr_expect(check, field, at, gr_exactly(value));
}

/* ---- groupby ---- */

static void compare_keys(gr_comparison *check, const gr_grouping *sorted, uint64_t group)
{
    const gpureduce_job *job = &check->given;
    uint64_t begin = sorted->starts[group];
    uint64_t end = sorted->starts[group + 1];
    for (unsigned number = 0; number < job->key_count; number++)
        gr_expect_copy(check, GR_OUTPUTS + number, group, &job->inputs[number].array,
                       sorted->entries[begin]);
    if (job->out.dtype)
        gr_expect(check, GR_OUT, group, gr_exactly(end - begin));
    for (uint64_t i = begin; i < end && job->positions.dtype; i++)
        gr_expect(check, GR_POSITIONS, sorted->entries[i], gr_exactly(group));
}

void gr_compare_groupby(gr_comparison *check)
{
    const gpureduce_job job = check->given;
    gr_grouping sorted = gr_group_by_keys(&job);
    gr_expect(check, GR_RESULT_COUNT, 0, gr_exactly(sorted.groups));
    for (uint64_t group = 0; group < sorted.groups; group++)
        compare_keys(check, &sorted, group);
    for (unsigned number = job.key_count; number < gr_role_length(&job, GR_INPUTS); number++) {
        gpureduce_job aggregate = gr_aggregate_job(&job, number);
        gr_comparison_start(check, &aggregate, false);
        check->out_field = GR_OUTPUTS + number;
        for (uint64_t group = 0; group < sorted.groups; group++)
            gr_compare_group(check, &sorted, group);
    }
    expect_rest(check, GR_OUT, sorted.groups, 0);
    for (unsigned number = 0; number < GPUREDUCE_MAX_OUTPUTS; number++)
        expect_rest(check, GR_OUTPUTS + number, sorted.groups * job.outputs[number].array.cols, 0);
    gr_grouping_free(&sorted);
}

/* ---- topk ---- */

/* 1 if `a` is the larger, or -1 if `b` is. NaN is larger than any number, and all NaNs are equal.
 */
static int compare_values(long double a, long double b)
{
    if (isnan(a) || isnan(b))
        return !!isnan(a) - !!isnan(b);
    return (a > b) - (a < b);
}

/* An insertion sort of the listed origins, which keeps only the first k. It is stable, so the
 * lowest position wins a tie. */
static void sort_best(gr_comparison *check)
{
    int better = check->given.flags & GPUREDUCE_SMALLEST ? -1 : 1;
    gr_origin *best = check->origins;
    for (uint64_t i = 0; i < check->count; i++) {
        gr_origin next = check->origins[i];
        uint64_t place = gr_least(i, check->given.k);
        for (; place > 0 &&
               compare_values(check->values[i], check->values[best[place - 1].position]) == better;
             place--)
            best[place] = best[place - 1];
        best[place] = next;
    }
}

void gr_compare_topk(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    gr_axis from = gr_axis_of(job, &job->x);
    gr_axis to = gr_axis_of(job, &job->out);
    for (uint64_t line = 0; line < from.lines && job->k; line++) {
        gr_list_line(check, &from, line);
        sort_best(check);
        for (uint64_t place = 0; place < job->k; place++) {
            uint64_t at = line * to.between + place * to.along;
            if (job->positions.dtype)
                gr_expect(check, GR_POSITIONS, at, gr_exactly(check->origins[place].position));
            gr_expect_copy(check, GR_OUT, at, &job->x, check->origins[place].element);
        }
        check->count = 0;
    }
}

/* ---- route ---- */

enum {
    COUNTS = GR_OUTPUTS + GPUREDUCE_ROUTE_COUNTS,
    OFFSETS = GR_OUTPUTS + GPUREDUCE_ROUTE_OFFSETS,
    ORDER = GR_OUTPUTS + GPUREDUCE_ROUTE_ORDER,
    INVERSE = GR_OUTPUTS + GPUREDUCE_ROUTE_INVERSE
};

void gr_compare_route(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    uint64_t ids = gr_array_elements(&job->index);
    gr_grouping sorted = gr_sort_entries(job, ids, 0);
    uint64_t place = 0;
    for (uint64_t group = 0; group < sorted.groups; group++) {
        const uint64_t *positions = sorted.entries + sorted.starts[group];
        uint64_t count = sorted.starts[group + 1] - sorted.starts[group];
        uint64_t padded = (uint64_t)gr_padded(job, count);
        gr_expect(check, COUNTS, group, gr_exactly(count));
        gr_expect(check, OFFSETS, group, gr_exactly(place));
        for (uint64_t i = 0; i < padded; i++, place++) {
            gr_expect(check, ORDER, place, gr_exactly(i < count ? (int64_t)positions[i] : -1));
            if (i < count)
                gr_expect(check, INVERSE, positions[i], gr_exactly(place));
        }
    }
    gr_expect(check, OFFSETS, sorted.groups, gr_exactly(place));
    expect_rest(check, ORDER, place, -1);
    for (uint64_t i = sorted.starts[sorted.groups]; i < ids; i++)
        gr_expect(check, INVERSE, sorted.entries[i], gr_exactly(-1));
    gr_grouping_free(&sorted);
}

/* ---- dot ---- */

static uint64_t paired_row(const gpureduce_array *index, uint64_t entry, uint64_t rows)
{
    return index->dtype ? gr_load_below(index, entry, rows) : entry;
}

static void compare_pair(gr_comparison *check, uint64_t entry, uint64_t left, uint64_t right)
{
    const gpureduce_job *job = &check->given;
    uint64_t cols = job->x.cols;
    uint64_t heads = job->out.cols;
    for (uint64_t head = 0; head < heads; head++) {
        for (uint64_t c = head * cols / heads; c < (head + 1) * cols / heads; c++)
            gr_list_value(check,
                          gr_load_element(&job->x, left * cols + c) *
                              gr_load_element(&job->y, right * cols + c),
                          (gr_origin){0});
        gr_expect_fold(check, entry * heads + head);
    }
}

void gr_compare_dot(gr_comparison *check)
{
    const gpureduce_job *job = &check->given;
    for (uint64_t entry = 0; entry < job->out.rows; entry++) {
        uint64_t left = paired_row(&job->gather, entry, job->x.rows);
        uint64_t right = paired_row(&job->index, entry, job->y.rows);
        if (left == GR_DROPPED || right == GR_DROPPED)
            gr_expect_filled_row(check, entry);
        else
            compare_pair(check, entry, left, right);
    }
}
