/* A bound from the largest values rules out overflow for nearly every job. Any other job is tried
 * in integers and in f64, whose results then differ by far more than any rounding. */
#include "client/cli/commands/overflow.h"

#include "client/cli/base/report.h"
#include "client/cli/commands/usage.h"
#include "client/cli/formats/element.h"
#include "proto/job/job.h"

#include <math.h>

/* Returns the largest magnitude in an array, but at least 1. */
static double magnitude(const gpureduce_array *array)
{
    double largest = 1;
    for (uint64_t at = 0, count = array->data ? gr_array_elements(array) : 0; at < count; at++) {
        double size = fabs(gr_element_load(array->data, array->dtype, at).real);
        largest = size > largest ? size : largest;
    }
    return largest;
}

/* Returns a bound on the magnitude of every result and every partial result. */
static double bound_of(const gpureduce_job *job)
{
    double terms = fmax((double)gr_array_elements(&job->x), (double)job->gather.rows);
    double term = magnitude(&job->weights);
    if (!gr_is_counting(job))
        term *= magnitude(&job->x);
    double held = job->flags & GPUREDUCE_ACCUMULATE ? magnitude(&job->out) : 1;
    if (job->op == GPUREDUCE_PROD)
        return held * pow(term, terms);
    return job->op == GPUREDUCE_SUM ? held + term * terms : term;
}

/* Replaces an array with a new one of type `dtype`. The values are copied if `keep` is set. The new
 * array's `buffer` is NULL after a failure. */
static bool replace(const gr_remote *remote, gpureduce_array *array, gpureduce_dtype dtype,
                    bool keep)
{
    gpureduce_array old = *array;
    array->dtype = dtype;
    if (!gr_remote_allocate(remote, GPUREDUCE_HOST, array))
        return false;
    for (uint64_t at = 0; keep && at < gr_array_elements(&old); at++)
        gr_element_store(array->data, dtype, at, gr_element_load(old.data, old.dtype, at));
    return true;
}

static gr_overflow compare(const gpureduce_array *exact, const gpureduce_array *real, double limit)
{
    for (uint64_t at = 0; at < gr_array_elements(exact); at++)
        if (fabs(gr_element_load(exact->data, exact->dtype, at).real -
                 gr_element_load(real->data, real->dtype, at).real) > limit / 2)
            return GR_OVERFLOWS;
    return GR_NO_OVERFLOW;
}

static gr_overflow try_both_ways(const gr_remote *remote, const gpureduce_job *job, double limit)
{
    gpureduce_job exact = *job;
    gpureduce_job real = *job;
    bool accumulates = job->flags & GPUREDUCE_ACCUMULATE;
    bool has_values = !gr_is_counting(job);
    bool tried = (!has_values || replace(remote, &real.x, GPUREDUCE_F64, true)) &&
                 (!job->weights.dtype || replace(remote, &real.weights, GPUREDUCE_F64, true)) &&
                 replace(remote, &real.out, GPUREDUCE_F64, accumulates) &&
                 replace(remote, &exact.out, job->out.dtype, accumulates) &&
                 gr_remote_call(remote, &exact) && gr_remote_call(remote, &real);
    gr_overflow found = tried ? compare(&exact.out, &real.out, limit) : GR_MAY_OVERFLOW;

    gpureduce_buffer *const pairs[][2] = {{real.x.buffer, job->x.buffer},
                                          {real.weights.buffer, job->weights.buffer},
                                          {real.out.buffer, job->out.buffer},
                                          {exact.out.buffer, job->out.buffer}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        if (pairs[i][0] != pairs[i][1])
            gpureduce_buffer_free(pairs[i][0]);
    return found;
}

/* Returns a job that does the same arithmetic, and whose only result is its values. */
static gpureduce_job arithmetic_of(const gpureduce_job *job)
{
    gpureduce_job plain = *job;
    plain.fill = 0;
    plain.positions = (gpureduce_array){0};
    if (!job->out.data)
        plain.flags &= ~(uint32_t)GPUREDUCE_ACCUMULATE;
    if (job->op == GPUREDUCE_ARGMIN || job->op == GPUREDUCE_ARGMAX) {
        plain.op = job->op == GPUREDUCE_ARGMIN ? GPUREDUCE_MIN : GPUREDUCE_MAX;
        plain.out.dtype = job->x.dtype;
    }
    return plain;
}

static double limit_of(const gpureduce_job *plain)
{
    return plain->out.dtype == GPUREDUCE_I32 ? 0x1p31 : 0x1p63;
}

bool gr_overflow_is_possible(const gpureduce_job *job)
{
    bool weighted = job->weights.dtype != GPUREDUCE_NONE;
    if (gr_is_counting(job) ? !weighted
                            : !gr_operation((int)job->operation)->operators || !job->x.data)
        return false;
    gpureduce_job plain = arithmetic_of(job);
    bool grows = plain.op == GPUREDUCE_SUM || plain.op == GPUREDUCE_PROD || weighted;
    /* Halving the limit leaves room for the rounding of the bound. */
    return grows && gr_dtype_is_integer(plain.out.dtype) && (!weighted || job->weights.data) &&
           bound_of(&plain) >= limit_of(&plain) / 2;
}

gr_overflow gr_overflow_find(const gr_remote *remote, const gpureduce_job *job)
{
    if (job->op == GPUREDUCE_VAR || job->op == GPUREDUCE_STD)
        return job->x.dtype == GPUREDUCE_I64 && magnitude(&job->x) > 0x1p53 ? GR_ROUNDS
                                                                            : GR_NO_OVERFLOW;
    gpureduce_job plain = arithmetic_of(job);
    return gr_overflow_is_possible(job) ? try_both_ways(remote, &plain, limit_of(&plain))
                                        : GR_NO_OVERFLOW;
}

void gr_overflow_note(gr_overflow found, const gpureduce_job *job)
{
    if (found == GR_ROUNDS)
        gr_note("%s rounds whole numbers above 2^53 to f64; to keep their differences, subtract "
                "one of them from all",
                gr_word(&gr_operator_words, (int)job->op));
    else if (found != GR_NO_OVERFLOW)
        gr_note("the whole numbers %s their type, so the result %s around; %s",
                found == GR_OVERFLOWS ? "overflow" : "may overflow",
                found == GR_OVERFLOWS ? "has wrapped" : "may have wrapped",
                gr_is_counting(job)
                    ? "--dtype f64 does not reach these weights, so write one of them like 2.0"
                    : "use --dtype f64");
}
