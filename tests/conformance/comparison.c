/* Lists the values of one result, folds them, and remembers what was wrong. */
#include "tests/conformance/comparison.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static gr_rules rules_of(const gpureduce_job *job, bool planned)
{
    gr_rules rules = {.op = job->op,
                      .dtype = job->x.dtype,
                      .ddof = job->ddof,
                      .weighted = job->weights.dtype != GPUREDUCE_NONE,
                      .paired = job->operation == GPUREDUCE_DOT};
    if (gr_is_counting(job))
        rules.dtype = rules.weighted ? job->weights.dtype : GPUREDUCE_I64;
    bool adds = job->operation == GPUREDUCE_ADD;
    if (adds && job->out.dtype == GPUREDUCE_F64)
        rules.dtype = GPUREDUCE_F64;
    rules.any_order = (job->operation == GPUREDUCE_SCATTER || adds || gr_is_counting(job)) &&
                      job->op == GPUREDUCE_SUM && !planned &&
                      !(job->flags & GPUREDUCE_DETERMINISTIC);
    return rules;
}

void gr_comparison_start(gr_comparison *check, const gpureduce_job *given, bool planned)
{
    check->given = *given;
    check->rules = rules_of(given, planned);
}

void gr_comparison_free(gr_comparison *check)
{
    free(check->values);
    free(check->origins);
}

static void note_wrong(gr_comparison *check, unsigned field, uint64_t at, const gr_answer *wanted)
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

void gr_expect(gr_comparison *check, unsigned field, uint64_t at, gr_answer wanted)
{
    const gpureduce_array *array = gr_field_array(&check->got, field);
    if (!gr_agrees(array->dtype, gr_load_element(array, at), &wanted))
        note_wrong(check, field, at, &wanted);
}

void gr_expect_copy(gr_comparison *check, unsigned field, uint64_t at, const gpureduce_array *from,
                    uint64_t source)
{
    const char *got = gr_field_array(&check->got, field)->data;
    size_t size = gr_dtype_size(from->dtype);
    if (memcmp(got + at * size, (const char *)from->data + source * size, size) != 0) {
        gr_answer wanted = gr_exactly(gr_load_element(from, source));
        note_wrong(check, field, at, &wanted);
    }
}

void gr_expect_filled_row(gr_comparison *check, uint64_t row)
{
    uint64_t cols = check->given.out.cols;
    for (uint64_t column = 0; column < cols; column++)
        gr_expect(check, GR_OUT, row * cols + column, gr_exactly(check->given.fill));
}

static void append(gr_comparison *check, long double value, gr_origin origin)
{
    if (check->count == check->room) {
        check->room = 2 * check->room + 64;
        check->values = realloc(check->values, check->room * sizeof *check->values);
        check->origins = realloc(check->origins, check->room * sizeof *check->origins);
        if (!check->values || !check->origins)
            errx(1, "no memory for %" PRIu64 " values", check->room);
    }
    check->values[check->count] = value;
    check->origins[check->count++] = origin;
}

void gr_list_value(gr_comparison *check, long double value, gr_origin origin)
{
    if (!isnan(value) || !(check->given.flags & GPUREDUCE_SKIP_NAN))
        append(check, value, origin);
}

void gr_list_line(gr_comparison *check, const gr_axis *way, uint64_t line)
{
    for (uint64_t i = 0; i < way->length; i++) {
        uint64_t at = line * way->between + i * way->along;
        gr_list_value(check, gr_load_element(&check->given.x, at), (gr_origin){i, at});
    }
}

static long double empty_result(const gpureduce_job *job)
{
    switch (job->op) {
    case GPUREDUCE_SUM:
    case GPUREDUCE_COUNT:
        return 0;
    case GPUREDUCE_PROD:
        return 1;
    case GPUREDUCE_LOGSUMEXP:
        return -INFINITY;
    default:
        return job->fill;
    }
}

void gr_expect_fold(gr_comparison *check, uint64_t at)
{
    const gpureduce_job *job = &check->given;
    uint64_t winner = 0;
    if (gr_updates_out(job))
        append(check, gr_load_element(&job->out, at), (gr_origin){0});
    uint64_t count = check->count;
    gr_answer answer = count ? gr_fold(&check->rules, check->values, count, &winner)
                             : gr_exactly(empty_result(job));
    gr_answer position = gr_exactly(count ? (int64_t)check->origins[winner].position : -1);
    if (job->op == GPUREDUCE_ARGMIN || job->op == GPUREDUCE_ARGMAX)
        gr_expect(check, check->out_field, at, position);
    else if (count && (job->op == GPUREDUCE_FIRST || job->op == GPUREDUCE_LAST))
        gr_expect_copy(check, check->out_field, at, &job->x, check->origins[winner].element);
    else
        gr_expect(check, check->out_field, at, answer);
    if (job->positions.dtype)
        gr_expect(check, GR_POSITIONS, at, position);
    check->count = 0;
}

void gr_expect_softmax(gr_comparison *check)
{
    gr_exponentials sums = gr_exponentials_of(&check->rules, check->values, check->count);
    for (uint64_t i = 0; i < check->count; i++)
        gr_expect(check, GR_OUT, check->origins[i].element,
                  gr_softmax(&check->rules, &sums, check->values[i], check->given.flags));
    check->count = 0;
}

static void list_entry(gr_comparison *check, uint64_t entry, uint64_t column)
{
    const gpureduce_job *job = &check->given;
    if (gr_is_counting(job)) {
        append(check, job->weights.dtype ? gr_load_element(&job->weights, entry) : 1,
               (gr_origin){0});
        return;
    }
    uint64_t row = job->gather.dtype ? (uint64_t)gr_load_integer(&job->gather, entry) : entry;
    gr_origin origin = {entry, row * job->x.cols + column};
    long double value = gr_load_element(&job->x, origin.element);
    if (job->weights.dtype) {
        uint64_t heads = job->weights.cols;
        uint64_t weight = entry * heads + column * heads / job->x.cols;
        value = gr_weigh(&check->rules, gr_load_element(&job->weights, weight), value);
    }
    gr_list_value(check, value, origin);
}

void gr_compare_cell(gr_comparison *check, const gr_grouping *sorted, uint64_t group,
                     uint64_t column)
{
    for (uint64_t i = sorted->starts[group]; i < sorted->starts[group + 1]; i++)
        list_entry(check, sorted->entries[i], column);
    if (check->given.operation == GPUREDUCE_SOFTMAX)
        gr_expect_softmax(check);
    else
        gr_expect_fold(check, group * check->given.out.cols + column);
}

void gr_compare_group(gr_comparison *check, const gr_grouping *sorted, uint64_t group)
{
    for (uint64_t column = 0; column < check->given.out.cols; column++)
        gr_compare_cell(check, sorted, group, column);
}

void gr_complain_of_results(gr_trial *trial, const gr_comparison *check)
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
