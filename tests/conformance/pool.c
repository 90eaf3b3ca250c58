/* A lookup adds its weighted rows in f32, in any order. */
#include "tests/conformance/pool.h"

#include "tests/conformance/fold.h"
#include "tests/conformance/rows.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* The ids from `first` up to `end`, which lie in `table`. */
typedef struct bag {
    const gpureduce_array *table;
    const uint64_t *rows;
    uint64_t first, end;
} bag;

static gr_answer weighted_mean(gr_answer sum, gr_answer weight)
{
    if (weight.low == 0 && weight.high == 0)
        return gr_exactly(0);
    if (weight.low <= 0 && weight.high >= 0)
        return (gr_answer){.open = true};
    long double value = sum.value / weight.value;
    if (!isfinite(sum.value) || !isfinite(weight.value))
        return gr_exactly(value);
    long double least_weight = fminl(fabsl(weight.low), fabsl(weight.high));
    long double error =
        (sum.high - sum.value + fabsl(value) * (weight.high - weight.value)) / least_weight;
    error += (fabsl(value) + error) * 4 * 0x1p-24;
    return (gr_answer){value, value - error, value + error, false};
}

static gr_answer pool(const gpureduce_job *job, const bag *ids, uint64_t column)
{
    const gr_rules sums = {.op = GPUREDUCE_SUM, .dtype = GPUREDUCE_F32, .any_order = true};
    gr_rules rules = sums;
    rules.op = job->op == GPUREDUCE_WEIGHTED_MEAN ? GPUREDUCE_SUM : job->op;
    gr_tally values = gr_tally_start(&rules);
    gr_tally weights = gr_tally_start(&sums);
    for (uint64_t at = ids->first; at < ids->end; at++) {
        bool present = ids->rows[at] < ids->table->rows;
        if (gr_is_padding(job, gr_load_integer(&job->index, at)) ||
            (!present && (job->flags & GPUREDUCE_SKIP_INVALID)))
            continue;
        long double weight = job->weights.dtype ? (float)gr_load_element(&job->weights, at) : 1;
        gr_tally_add(&values,
                     weight * (present ? gr_load_pooled(ids->table, ids->rows[at], column) : 0));
        if (job->op == GPUREDUCE_WEIGHTED_MEAN)
            gr_tally_add(&weights, weight);
    }
    if (values.count == 0)
        return gr_exactly(0);
    gr_answer answer = gr_tally_answer(&values);
    return job->op == GPUREDUCE_WEIGHTED_MEAN ? weighted_mean(answer, gr_tally_answer(&weights))
                                              : answer;
}

bool gr_compare_lookup(const gpureduce_job *job, const uint64_t *rows, char *complaint, size_t size)
{
    const gpureduce_array *out = &job->out;
    bag ids = {.table = job->tables, .rows = rows};
    for (uint64_t number = 0, left = 0; number < job->table_count;
         number++, left += ids.table++->cols)
        for (uint64_t row = 0; row < out->rows; row++, ids.first = ids.end) {
            ids.end += gr_bag_length(job, number * out->rows + row);
            for (uint64_t column = 0; column < ids.table->cols; column++) {
                gr_answer wanted = pool(job, &ids, column);
                long double got = gr_load_element(out, row * out->cols + left + column);
                if (gr_agrees(out->dtype, got, &wanted))
                    continue;
                snprintf(complaint, size,
                         "column %" PRIu64 " of bag %" PRIu64 " (ids %" PRIu64 " to %" PRIu64
                         ") of table %" PRIu64 " (%s, %" PRIu64
                         " wide) is %.9Lg, wanted %.9Lg within %.2Lg",
                         column, row, ids.first, ids.end, number, gr_dtype_word(ids.table->dtype),
                         ids.table->cols, got, wanted.value, wanted.high - wanted.value);
                return false;
            }
        }
    return true;
}
