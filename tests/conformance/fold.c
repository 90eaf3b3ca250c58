/* Bounds are multiples of u, the unit roundoff of the type that a back end must compute in. */
#include "tests/conformance/fold.h"

#include <float.h>
#include <math.h>

enum {
    /* The roundings that a blocked sum may cost, however long it is. */
    BLOCKED_DEPTH = 512,
    /* Those of exp(), log() and a division, allowing for a GPU's fast forms. */
    FUNCTION_ROUNDINGS = 128,
};

static bool in_single(const gr_rules *rules)
{
    return rules->dtype != GPUREDUCE_F64 && !gr_dtype_is_integer(rules->dtype);
}

static long double roundoff(const gr_rules *rules)
{
    return in_single(rules) ? 0x1p-24 : 0x1p-53;
}

/* Two more than the count, for a weight and a conversion, and one more for a `dot`. */
static long double depth(const gr_rules *rules, uint64_t count)
{
    return (int64_t)(rules->any_order || count < BLOCKED_DEPTH ? count : BLOCKED_DEPTH) + 2 +
           rules->paired;
}

static bool seeks_least(gpureduce_operator op)
{
    return op == GPUREDUCE_MIN || op == GPUREDUCE_ARGMIN;
}

static bool seeks_extreme(gpureduce_operator op)
{
    return seeks_least(op) || op == GPUREDUCE_MAX || op == GPUREDUCE_ARGMAX;
}

static bool wraps(const gr_rules *rules)
{
    return gr_dtype_is_integer(rules->dtype) &&
           (rules->op == GPUREDUCE_SUM || rules->op == GPUREDUCE_PROD);
}

bool gr_agrees(gpureduce_dtype dtype, long double got, const gr_answer *wanted)
{
    if (wanted->open)
        return true;
    if (isnan(wanted->value) || isnan(got))
        return isnan(wanted->value) && isnan(got);
    return (got >= wanted->low || got >= gr_round_to(dtype, wanted->low)) &&
           (got <= wanted->high || got <= gr_round_to(dtype, wanted->high));
}

gr_answer gr_exactly(long double value)
{
    return (gr_answer){value, value, value, false};
}

static gr_answer within(long double value, long double error)
{
    return (gr_answer){value, value - error, value + error, false};
}

long double gr_weigh(const gr_rules *rules, long double weight, long double x)
{
    bool extreme = seeks_extreme(rules->op);
    if (gr_dtype_is_integer(rules->dtype) && (extreme || wraps(rules))) {
        uint64_t product = (uint64_t)llrintl(weight) * (uint64_t)llrintl(x);
        return extreme && rules->dtype == GPUREDUCE_I32 ? (int32_t)product : (int64_t)product;
    }
    /* A sum may fuse the multiplication, so its bound is around the unrounded product. */
    if (rules->op == GPUREDUCE_SUM || rules->op == GPUREDUCE_MEAN)
        return weight * x;
    return in_single(rules) ? (float)weight * (float)x : (double)weight * (double)x;
}

gr_tally gr_tally_start(const gr_rules *rules)
{
    if (rules->op == GPUREDUCE_PROD)
        return (gr_tally){rules, .wrapped = 1, .value = 1, .size = 1, .smallness = 1, .special = 1};
    if (seeks_extreme(rules->op))
        return (gr_tally){rules, .value = seeks_least(rules->op) ? INFINITY : -INFINITY};
    return (gr_tally){.rules = rules};
}

static void add_term(gr_tally *tally, long double value)
{
    if (!isfinite(value)) {
        tally->special += (double)value;
        return;
    }
    /* Knuth's two-sum: long double alone is too close to f64 over millions of terms. */
    long double sum = tally->value + value;
    long double part = sum - tally->value;
    tally->lost += (tally->value - (sum - part)) + (value - part);
    tally->value = sum;
    tally->size += fabsl(value);
    tally->inexact += fabsl(value) > 0x1p53 || value != (int64_t)(double)value;
}

static bool may_overflow(const gr_tally *tally)
{
    long double limit = in_single(tally->rules) ? 0x1p120 : 0x1p1000;
    return tally->size > limit || tally->smallness * limit < 1;
}

static void add_factor(gr_tally *tally, long double value)
{
    long double size = fabsl(value);
    if (!isfinite(value) || value == 0) {
        tally->special *= (double)value;
    } else if (!may_overflow(tally)) {
        tally->value *= value;
        *(size > 1 ? &tally->size : &tally->smallness) *= size;
        tally->inexact += size != 1 && size != 2 && size != 0.5;
    }
}

static void add_candidate(gr_tally *tally, long double value)
{
    bool better = seeks_least(tally->rules->op) ? value < tally->value : value > tally->value;
    if (!isnan(tally->value) && (better || isnan(value))) {
        tally->value = value;
        tally->winner = tally->count;
    }
}

void gr_tally_add(gr_tally *tally, long double value)
{
    gpureduce_operator op = tally->rules->op;
    if (wraps(tally->rules) && op == GPUREDUCE_SUM)
        tally->wrapped += (uint64_t)llrintl(value);
    else if (wraps(tally->rules))
        tally->wrapped *= (uint64_t)llrintl(value);
    else if (op == GPUREDUCE_PROD)
        add_factor(tally, value);
    else if (seeks_extreme(op))
        add_candidate(tally, value);
    else
        add_term(tally, value);
    tally->count++;
}

static gr_answer sum_answer(const gr_tally *tally)
{
    if (tally->special != 0)
        return gr_exactly(tally->special);
    long double u = roundoff(tally->rules);
    long double sum = tally->value + tally->lost;
    /* Whole numbers add without rounding, in any order, while every partial sum fits. */
    bool exact = !tally->inexact && tally->size * u <= 1;
    long double error = exact ? 0 : depth(tally->rules, tally->count) * u * tally->size;
    if (tally->rules->op == GPUREDUCE_SUM)
        return within(sum, error);
    return within(sum / tally->count, (error + 4 * u * fabsl(sum)) / tally->count);
}

static gr_answer product_answer(const gr_tally *tally)
{
    if (isnan(tally->special))
        return gr_exactly(NAN);
    if (may_overflow(tally))
        return (gr_answer){.open = true};
    if (tally->special != 1)
        return gr_exactly(tally->special * tally->value);
    return within(tally->value, 2 * roundoff(tally->rules) * tally->inexact * fabsl(tally->value));
}

gr_answer gr_tally_answer(const gr_tally *tally)
{
    if (wraps(tally->rules))
        return gr_exactly((int64_t)tally->wrapped);
    if (seeks_extreme(tally->rules->op))
        return gr_exactly(tally->value);
    return tally->rules->op == GPUREDUCE_PROD ? product_answer(tally) : sum_answer(tally);
}

/* A stable method gives the exact spread of values that are each off by a small relative error. */
static gr_answer spread_answer(const gr_rules *rules, const long double *values, uint64_t count)
{
    long double mean = 0;
    long double squares = 0;
    long double deviations = 0;
    for (uint64_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return gr_exactly(NAN);
        mean += values[i] - values[0];
        squares += values[i] * values[i];
    }
    if (count <= rules->ddof)
        return gr_exactly(NAN);
    mean = mean / count + values[0];
    for (uint64_t i = 0; i < count; i++)
        deviations += (values[i] - mean) * (values[i] - mean);

    long double u = roundoff(rules);
    long double moments_u = gr_dtype_size(rules->dtype) == 2 ? 0x1p-24 : 0x1p-53;
    long double relative = depth(rules, count) * moments_u + (rules->weighted ? u : 0);
    long double error = relative * sqrtl(squares);
    long double root = sqrtl(deviations);
    long double scale = 1 / sqrtl(count - rules->ddof);
    gr_answer std = {root * scale, fmaxl(root - error, 0) * scale * (1 - 4 * u),
                     (root + error) * scale * (1 + 4 * u), false};
    if (rules->op == GPUREDUCE_STD)
        return std;
    return (gr_answer){std.value * std.value, std.low * std.low, std.high * std.high, false};
}

/* Integers are converted to f64 before anything else. */
static long double exponential(const gr_rules *rules, long double value, long double greatest)
{
    long double difference = (double)value - greatest;
    if (difference < -1000)
        return 0;
    return in_single(rules) ? exp((double)difference) : expl(difference);
}

gr_exponentials gr_exponentials_of(const gr_rules *rules, const long double *values, uint64_t count)
{
    gr_exponentials group = {-INFINITY, 0,
                             (2 * depth(rules, count) + FUNCTION_ROUNDINGS) * roundoff(rules)};
    for (uint64_t i = 0; i < count && !isnan(group.greatest); i++)
        if (!(values[i] <= group.greatest))
            group.greatest = (double)values[i];
    for (uint64_t i = 0; i < count && isfinite(group.greatest); i++)
        group.sum += exponential(rules, values[i], group.greatest);
    return group;
}

static gr_answer log_softmax(const gr_rules *rules, const gr_exponentials *group, long double value)
{
    long double result = (double)value - group->greatest - logl(group->sum);
    if (isinf(result))
        return gr_exactly(result);
    return within(result, group->error + 4 * roundoff(rules) * fabsl(result));
}

gr_answer gr_softmax(const gr_rules *rules, const gr_exponentials *group, long double value,
                     uint32_t flags)
{
    if (group->greatest == -INFINITY && (flags & GPUREDUCE_ZERO_MASKED))
        return gr_exactly(flags & GPUREDUCE_LOG ? -INFINITY : 0);
    if (!isfinite(group->greatest))
        return gr_exactly(NAN);
    if (flags & GPUREDUCE_LOG)
        return log_softmax(rules, group, value);
    long double share = exponential(rules, value, group->greatest) / group->sum;
    if (share == 0)
        return gr_exactly(0);
    /* The rounding of an exponent grows with it, and a subnormal result may be flushed. */
    long double relative = group->error + 8 * roundoff(rules) * (group->greatest - (double)value);
    return within(share, share * relative + (in_single(rules) ? FLT_MIN : DBL_MIN));
}

static gr_answer logsumexp_answer(const gr_rules *rules, const long double *values, uint64_t count)
{
    gr_exponentials group = gr_exponentials_of(rules, values, count);
    if (!isfinite(group.greatest))
        return gr_exactly(group.greatest);
    return within(group.greatest + logl(group.sum),
                  group.error + 2 * roundoff(rules) * fabsl(group.greatest));
}

gr_answer gr_fold(const gr_rules *rules, const long double *values, uint64_t count,
                  uint64_t *winner)
{
    *winner = rules->op == GPUREDUCE_LAST ? count - 1 : 0;
    if (rules->op == GPUREDUCE_FIRST || rules->op == GPUREDUCE_LAST)
        return gr_exactly(values[*winner]);
    if (rules->op == GPUREDUCE_COUNT)
        return gr_exactly(count);
    if (rules->op == GPUREDUCE_VAR || rules->op == GPUREDUCE_STD)
        return spread_answer(rules, values, count);
    if (rules->op == GPUREDUCE_LOGSUMEXP)
        return logsumexp_answer(rules, values, count);
    gr_tally tally = gr_tally_start(rules);
    for (uint64_t i = 0; i < count; i++)
        gr_tally_add(&tally, values[i]);
    *winner = tally.winner;
    return gr_tally_answer(&tally);
}
