#include "client/cli/commands/gaps.h"

#include "client/cli/base/report.h"
#include "client/cli/commands/usage.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The finite f64 values are numbered in rising order, from 0 to twice the bits of the largest. A
 * code is the one whose number is the value's distance from the lowest value. */
static const uint64_t number_of_zero = UINT64_C(0x7FEFFFFFFFFFFFFF);

static double code_of(uint64_t distance)
{
    bool negative = distance < number_of_zero;
    uint64_t bits = negative ? number_of_zero - distance : distance - number_of_zero;
    double size = 0;
    memcpy(&size, &bits, sizeof size);
    return negative ? -size : size;
}

static uint64_t distance_of(double code)
{
    double size = fabs(code);
    uint64_t bits = 0;
    memcpy(&bits, &size, sizeof bits);
    return code < 0 ? number_of_zero - bits : number_of_zero + bits;
}

static gr_value extreme_of(gpureduce_dtype dtype, bool largest)
{
    int64_t max = dtype == GPUREDUCE_I32 ? INT32_MAX : INT64_MAX;
    return gr_integer_value(largest ? max : -max - 1);
}

gr_gaps gr_gaps_choose(const gpureduce_job *job, gpureduce_dtype dtype)
{
    gpureduce_operator op = job->op;
    if (!gr_dtype_is_integer(dtype))
        return (gr_gaps){dtype, gr_real_value(NAN)};
    /* Of the identities, only that of a sum is still one after it has been weighted. */
    if (gr_is_counting(job) || op == GPUREDUCE_COUNT ||
        !gr_dtype_is_integer(gr_result_dtype(op, dtype)) ||
        (job->weights.dtype && op != GPUREDUCE_SUM))
        return (gr_gaps){GPUREDUCE_F64, gr_real_value(NAN)};
    if (op == GPUREDUCE_SUM || op == GPUREDUCE_PROD)
        return (gr_gaps){dtype, gr_integer_value(op == GPUREDUCE_PROD)};
    /* An extreme can serve as the identity only where an empty group is not given `fill`. */
    if (!gr_job_takes(job, GR_FILL) || (job->flags & GPUREDUCE_ACCUMULATE))
        return (gr_gaps){dtype, extreme_of(dtype, op == GPUREDUCE_MIN)};
    return (gr_gaps){dtype, gr_integer_value(0), .needs_codes = true};
}

bool gr_gaps_encode(gr_gaps *gaps, const gpureduce_array *values, const gpureduce_array *reals)
{
    double *codes = reals->data;
    uint64_t count = gr_array_elements(values);
    gaps->lowest = INT64_MAX;
    for (uint64_t at = 0; at < count; at++) {
        int64_t value = gr_element_load(values->data, values->dtype, at).integer;
        if (value < gaps->lowest && !isnan(codes[at]))
            gaps->lowest = value;
    }
    for (uint64_t at = 0; at < count; at++) {
        if (isnan(codes[at]))
            continue;
        int64_t value = gr_element_load(values->data, values->dtype, at).integer;
        uint64_t distance = (uint64_t)value - (uint64_t)gaps->lowest;
        if (distance > 2 * number_of_zero)
            return gr_refuse("the values run from %" PRId64 " to %" PRId64 ", but --missing skip "
                             "needs them to be less than 2^64 - 2^53 apart",
                             gaps->lowest, value) ||
                   gr_hint("Give --missing a whole number, or use --dtype f64.");
        codes[at] = code_of(distance);
    }
    return true;
}

bool gr_gaps_gives_codes(const gr_gaps *gaps, gpureduce_operator op)
{
    return gaps->needs_codes && gr_result_dtype(op, GPUREDUCE_F64) == GPUREDUCE_F64;
}

gr_value gr_gaps_decode(const gr_gaps *gaps, double code, double fill)
{
    return isnan(code) ? gr_real_value(fill)
                       : gr_integer_value((int64_t)((uint64_t)gaps->lowest + distance_of(code)));
}

bool gr_gaps_decode_all(const gr_gaps *gaps, const gpureduce_array *codes, double fill,
                        const gpureduce_array *values)
{
    for (uint64_t at = 0; at < gr_array_elements(codes); at++) {
        gr_value value = gr_gaps_decode(gaps, ((const double *)codes->data)[at], fill);
        if (isinf(value.real))
            value = extreme_of(values->dtype, fill > 0);
        if (!gr_element_store(values->data, values->dtype, at, value))
            return gr_refuse("fill is %g, which an %s cannot hold", fill,
                             gr_dtype_word(values->dtype));
    }
    return true;
}
