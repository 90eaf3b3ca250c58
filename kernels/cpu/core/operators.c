/* A block stays in the cache, so an operator can afford two passes over it. Variance finds the mean
 * and then the deviations, and argmin and argmax find the extreme value and then its position. */
#include "kernels/cpu/core/operators.h"

#include "kernels/cpu/core/nans.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static void fold_plain(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows)
{
    run->monoid->tree(out->values, rows->values, rows->count, rows->width);
}

static void combine_plain(const gr_cpu_run *run, const gr_partial *into, const gr_partial *later,
                          size_t width)
{
    run->monoid->pair(into->values, into->values, later->values, width);
}

static void finish_mean(const gr_cpu_run *run, const gr_partial *partial, size_t width)
{
    float *singles = partial->values;
    double *doubles = partial->values;
    double count = (double)partial->count;
    switch (run->source.work) {
    case GPUREDUCE_F32:
        for (size_t c = 0; c < width; c++)
            singles[c] = (float)(singles[c] / count);
        return;
    case GPUREDUCE_F64:
        for (size_t c = 0; c < width; c++)
            doubles[c] /= count;
        return;
    case GPUREDUCE_NONE:
    case GPUREDUCE_F16:
    case GPUREDUCE_BF16:
    case GPUREDUCE_I32:
    case GPUREDUCE_I64:
    case GPUREDUCE_PLAN:
    case GPUREDUCE_INT8:
    case GPUREDUCE_INT4:
        break;
    }
    assert(!"a mean is computed in f32 or f64");
}

static void fold_located(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows)
{
    int64_t *positions = out->extras;
    fold_plain(run, out, rows);
    run->simd->locate[run->source.work](positions, out->values, rows->values, rows->count,
                                        rows->width);
    /* If a client overwrote the extreme value between the two passes, it was not found. The
     * position is clamped so that it is still one of these rows. */
    for (size_t c = 0; c < rows->width; c++)
        positions[c] = (int64_t)gr_entry_of(rows, gr_min((size_t)positions[c], rows->count - 1));
}

static void combine_located(const gr_cpu_run *run, const gr_partial *into, const gr_partial *later,
                            size_t width)
{
    gpureduce_dtype work = run->source.work;
    size_t size = gr_dtype_size(work);
    gr_scalar best[GR_TILE];
    int64_t later_wins[GR_TILE];
    run->monoid->pair(best, into->values, later->values, width);
    run->simd->locate[work](later_wins, best, into->values, 1, width);
    memcpy(into->values, best, width * size);
    for (size_t c = 0; c < width; c++)
        if (later_wins[c])
            ((int64_t *)into->extras)[c] = ((const int64_t *)later->extras)[c];
}

/* A reduction per row and an elementwise scatter read x as one long column. The first wants the
 * column of its position in x, and the second wants the row. */
static void finish_located(const gr_cpu_run *run, const gr_partial *partial, size_t width)
{
    (void)width;
    if (run->job->per == GPUREDUCE_PER_ROW)
        *(uint64_t *)partial->extras %= run->job->x.cols;
    else if (run->job->flags & GPUREDUCE_ELEMENTWISE)
        *(uint64_t *)partial->extras /= run->job->x.cols;
}

static void fold_end(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows)
{
    size_t row_bytes = rows->width * gr_dtype_size(run->source.work);
    size_t row = run->job->op == GPUREDUCE_LAST ? rows->count - 1 : 0;
    memcpy(out->values, rows->values + row * row_bytes, row_bytes);
}

static void combine_ends(const gr_cpu_run *run, const gr_partial *into, const gr_partial *later,
                         size_t width)
{
    if (run->job->op == GPUREDUCE_LAST)
        memcpy(into->values, later->values, width * gr_dtype_size(run->source.work));
}

static void sum_rows(const gr_cpu_run *run, double *sums, const double *terms, const gr_rows *rows)
{
    run->simd->monoids[GPUREDUCE_F64][GPUREDUCE_SUM].tree(sums, terms, rows->count, rows->width);
}

void gr_subtract_row(double *out, const double *values, const double *row, const gr_rows *rows)
{
    size_t width = rows->width;
    size_t length = rows->count * width;
    if (width == 1) {
        double only = row[0];
#pragma omp simd
        for (size_t i = 0; i < length; i++)
            out[i] = values[i] - only;
        return;
    }
    for (size_t at = 0; at < length; at += width) {
#pragma omp simd
        for (size_t c = 0; c < width; c++)
            out[at + c] = values[at + c] - row[c];
    }
}

/* Computes the mean and the sum of squared deviations. The first row is subtracted from all the
 * rows beforehand, so that equal values give a variance of exactly zero, however large they are. */
static void fold_moments(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows)
{
    const double *values = (const double *)rows->values;
    double *means = out->values;
    double deviations[GR_BLOCK];
    gr_subtract_row(deviations, values, values, rows);
    sum_rows(run, means, deviations, rows);
    for (size_t c = 0; c < rows->width; c++)
        means[c] /= (double)rows->count;
    gr_subtract_row(deviations, deviations, means, rows);
    run->simd->monoids[GPUREDUCE_F64][GPUREDUCE_PROD].pair(deviations, deviations, deviations,
                                                           rows->count * rows->width);
    sum_rows(run, out->extras, deviations, rows);
    for (size_t c = 0; c < rows->width; c++)
        means[c] += values[c];
}

/* Combines two means and sums of squared deviations, by the formula of Chan, Golub and LeVeque. */
static void combine_moments(const gr_cpu_run *run, const gr_partial *into, const gr_partial *later,
                            size_t width)
{
    (void)run;
    double *means = into->values;
    double *squares = into->extras;
    double share = (double)later->count / (double)(into->count + later->count);
    double weight = share * (double)into->count;
    for (size_t c = 0; c < width; c++) {
        double gap = ((const double *)later->values)[c] - means[c];
        means[c] += gap * share;
        squares[c] += ((const double *)later->extras)[c] + gap * gap * weight;
    }
}

static void finish_moments(const gr_cpu_run *run, const gr_partial *partial, size_t width)
{
    uint32_t ddof = run->job->ddof;
    double divisor = partial->count > ddof ? (double)(partial->count - ddof) : NAN;
    for (size_t c = 0; c < width; c++) {
        double variance = ((const double *)partial->extras)[c] / divisor;
        ((double *)partial->values)[c] = run->job->op == GPUREDUCE_STD ? sqrt(variance) : variance;
    }
}

void gr_exponentials(const gr_cpu_run *run, double *out, const gr_rows *rows, const double *maxima)
{
    gr_subtract_row(out, (const double *)rows->values, maxima, rows);
    run->simd->exponentiate(out, rows->count * rows->width);
}

/* If the maximum is infinite, x - maximum gives NaN and so does the sum. The result is then just
 * the maximum, so the sum is set to 1, whose logarithm adds nothing. */
static void fix_infinite_sums(const gr_partial *partial, size_t width)
{
    for (size_t c = 0; c < width; c++)
        if (isinf(((const double *)partial->values)[c]))
            ((double *)partial->extras)[c] = 1;
}

static void fold_exponentials(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows)
{
    double terms[GR_BLOCK];
    fold_plain(run, out, rows);
    gr_exponentials(run, terms, rows, out->values);
    sum_rows(run, out->extras, terms, rows);
    fix_infinite_sums(out, rows->width);
}

static void combine_exponentials(const gr_cpu_run *run, const gr_partial *into,
                                 const gr_partial *later, size_t width)
{
    double *sums = into->extras;
    double scales[2 * GR_TILE];
    memcpy(scales, into->values, width * sizeof *scales);
    memcpy(scales + width, later->values, width * sizeof *scales);
    combine_plain(run, into, later, width);
    gr_exponentials(run, scales, &(gr_rows){(const char *)scales, 2, width, NULL, 0}, into->values);
    for (size_t c = 0; c < width; c++)
        sums[c] = sums[c] * scales[c] + ((const double *)later->extras)[c] * scales[width + c];
    fix_infinite_sums(into, width);
}

static void finish_logsumexp(const gr_cpu_run *run, const gr_partial *partial, size_t width)
{
    (void)run;
    for (size_t c = 0; c < width; c++)
        ((double *)partial->values)[c] += log(((const double *)partial->extras)[c]);
}

const gr_operator gr_plain_operator = {fold_plain, combine_plain, NULL, GPUREDUCE_NONE};
const gr_operator gr_softmax_operator = {fold_exponentials, combine_exponentials, NULL,
                                         GPUREDUCE_F64};
static const gr_operator mean = {fold_plain, combine_plain, finish_mean, GPUREDUCE_NONE};
static const gr_operator located = {fold_located, combine_located, finish_located, GPUREDUCE_I64};
static const gr_operator end = {fold_end, combine_ends, NULL, GPUREDUCE_NONE};
static const gr_operator moments = {fold_moments, combine_moments, finish_moments, GPUREDUCE_F64};
static const gr_operator logsumexp = {fold_exponentials, combine_exponentials, finish_logsumexp,
                                      GPUREDUCE_F64};

static const struct {
    const gr_operator *fold;
    gpureduce_operator monoid;
} operators[] = {
    [GPUREDUCE_SUM] = {&gr_plain_operator, GPUREDUCE_SUM},
    [GPUREDUCE_MEAN] = {&mean, GPUREDUCE_SUM},
    [GPUREDUCE_PROD] = {&gr_plain_operator, GPUREDUCE_PROD},
    [GPUREDUCE_MIN] = {&gr_plain_operator, GPUREDUCE_MIN},
    [GPUREDUCE_MAX] = {&gr_plain_operator, GPUREDUCE_MAX},
    [GPUREDUCE_ARGMIN] = {&located, GPUREDUCE_MIN},
    [GPUREDUCE_ARGMAX] = {&located, GPUREDUCE_MAX},
    [GPUREDUCE_VAR] = {&moments, GPUREDUCE_SUM},
    [GPUREDUCE_STD] = {&moments, GPUREDUCE_SUM},
    [GPUREDUCE_LOGSUMEXP] = {&logsumexp, GPUREDUCE_MAX},
    [GPUREDUCE_COUNT] = {&gr_plain_operator, GPUREDUCE_SUM},
    [GPUREDUCE_FIRST] = {.fold = &end},
    [GPUREDUCE_LAST] = {.fold = &end},
};

/* The type in which values of `dtype` are multiplied by their weights. */
static gpureduce_dtype product_dtype(gpureduce_operator op, gpureduce_dtype dtype)
{
    if (gr_dtype_is_integer(dtype))
        return op == GPUREDUCE_ARGMIN || op == GPUREDUCE_ARGMAX ? dtype
                                                                : gr_result_dtype(op, dtype);
    return gr_dtype_arithmetic(dtype);
}

/* Whether some value can stand in for a NaN that is skipped. The other operators must know how many
 * numbers each column has, or where they are. */
static bool has_stand_in(const gpureduce_job *job)
{
    return job->op == GPUREDUCE_SUM || job->op == GPUREDUCE_PROD ||
           job->op == GPUREDUCE_LOGSUMEXP || (job->flags & GPUREDUCE_ACCUMULATE);
}

static void choose_skipping(gr_cpu_run *run)
{
    if (has_stand_in(run->job)) {
        run->source.replaces_nan = true;
        return;
    }
    run->fold_numbers = run->fold;
    run->fold = &gr_skipping_operator;
}

void gr_choose_operator(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    gr_row_source *source = &run->source;
    run->fold = job->positions.dtype ? &located : operators[job->op].fold;
    source->product = product_dtype(job->op, source->x.dtype ? source->x.dtype : GPUREDUCE_I64);
    if (run->fold == &moments)
        source->product = GPUREDUCE_F64;
    source->work = run->fold == &logsumexp ? GPUREDUCE_F64 : gr_dtype_arithmetic(source->product);
    source->counts = job->op == GPUREDUCE_COUNT;
    if (source->counts)
        source->work = GPUREDUCE_I64;
    if (run->fold == &end) /* A conversion could change the bits of a NaN. */
        source->work = source->x.dtype;
    run->monoid = &run->simd->monoids[source->work][operators[job->op].monoid];
    if (gr_skips_nan(job) && !source->counts)
        choose_skipping(run);
}

void gr_combine(const gr_cpu_run *run, const gr_operator *fold, gr_partial *into,
                const gr_partial *later, size_t width)
{
    if (!later->count)
        return;
    if (into->count) {
        fold->combine(run, into, later, width);
    } else {
        memcpy(into->values, later->values, width * gr_dtype_size(run->source.work));
        if (fold->extra)
            memcpy(into->extras, later->extras, width * sizeof(gr_scalar));
        if (fold == &gr_skipping_operator)
            memcpy(into->numbers, later->numbers, width * sizeof *into->numbers);
    }
    into->count += later->count;
}

void gr_fold_places(gr_row_reader *reader, gr_range places, gr_partial *into)
{
    const gr_cpu_run *run = reader->run;
    gr_scalar values[GR_TILE];
    gr_scalar extras[GR_TILE];
    uint64_t numbers[GR_TILE];
    while (places.begin < places.end) {
        gr_rows rows = gr_read_rows(reader, &places);
        gr_partial block = {rows.count, values, extras, numbers};
        if (rows.count && into->count) {
            run->fold->fold(run, &block, &rows);
            gr_combine(run, run->fold, into, &block, rows.width);
        } else if (rows.count) {
            run->fold->fold(run, into, &rows);
            into->count = rows.count;
        }
    }
}
