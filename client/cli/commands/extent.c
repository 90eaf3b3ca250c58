/* Finds the extremes of an array with min and max jobs, and derives default sizes and ranges from
 * them. */
#include "client/cli/commands/extent.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/element.h"
#include "proto/job/job.h"

#include <inttypes.h>
#include <math.h>

/* Finds the minimum or maximum of an array. If the array is empty, `value` is left unchanged. */
static bool find_extreme(const gr_remote *remote, const gpureduce_array *x, gpureduce_operator op,
                         gr_value *value)
{
    if (!gr_array_elements(x))
        return true;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, op);
    job.x = *x;
    job.out = gpureduce_array_at(NULL, x->dtype, 1, 1);
    if (!gr_remote_allocate(remote, GPUREDUCE_HOST, &job.out) || !gr_remote_call(remote, &job))
        return false;
    *value = gr_element_load(job.out.data, x->dtype, 0);
    return true;
}

bool gr_extent_groups(const gr_remote *remote, const gpureduce_array *index, uint64_t *groups)
{
    gr_value largest = gr_integer_value(-1);
    if (!find_extreme(remote, index, GPUREDUCE_MAX, &largest))
        return false;
    *groups = largest.integer < 0 ? 0 : (uint64_t)largest.integer + 1;
    return *groups <= GR_MAX_ELEMENTS ||
           gr_refuse("the largest index is %" PRId64 ", but an output holds at most 2^40 rows",
                     largest.integer);
}

bool gr_extent_hint(uint64_t groups)
{
    return groups && gr_remote_lacked_memory() &&
           gr_hint("The largest index, %" PRIu64 ", sets the size of the result.", groups - 1);
}

/* Looks at every `step`th element, from `first` on. */
static bool find_finite_range(const gr_remote *remote, gpureduce_array x, uint64_t first,
                              uint64_t step, double *lo, double *hi)
{
    if (!x.data && !gr_remote_fetch(remote, &x, &x))
        return false;
    *lo = *hi = NAN;
    for (uint64_t at = first; at < gr_array_elements(&x); at += step) {
        double real = gr_element_load(x.data, x.dtype, at).real;
        if (isfinite(real)) {
            *lo = fmin(*lo, real);
            *hi = fmax(*hi, real);
        }
    }
    return true;
}

static void widen_if_empty(double *lo, double *hi)
{
    if (isnan(*lo)) {
        *lo = 0;
        *hi = 1;
    } else if (*lo == *hi) {
        *lo -= 0.5;
        *hi += 0.5;
    }
}

bool gr_extent_column_range(const gr_remote *remote, const gpureduce_array *x, uint64_t column,
                            double *lo, double *hi)
{
    if (!find_finite_range(remote, *x, column, x->cols, lo, hi))
        return false;
    widen_if_empty(lo, hi);
    return true;
}

bool gr_extent_range(const gr_remote *remote, const gpureduce_array *x, double *lo, double *hi)
{
    gr_value min = gr_real_value(NAN);
    gr_value max = min;
    if (!find_extreme(remote, x, GPUREDUCE_MIN, &min) ||
        !find_extreme(remote, x, GPUREDUCE_MAX, &max))
        return false;
    *lo = min.real;
    *hi = max.real;
    if (!(isfinite(*lo) && isfinite(*hi)) && !find_finite_range(remote, *x, 0, 1, lo, hi))
        return false;
    widen_if_empty(lo, hi);
    return true;
}
