/* Sizes gather around powers of two and their small multiples, where tiles end and strategies
 * change. */
#include "tests/conformance/drawing.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>

uint64_t gr_draw_size(const gr_drawing *draw, uint64_t limit, bool high)
{
    static const uint64_t multiples[] = {1, 1, 1, 1, 3, 3, 5, 7};
    if (!high && gr_one_in(draw, 50))
        return 0;
    int top = 63 - __builtin_clzll(limit | 1);
    int bottom = high || gr_one_in(draw, 2) ? top - (high ? 2 : 5) : 0;
    uint64_t power = UINT64_C(1) << gr_random_between(draw->random, bottom < 0 ? 0 : bottom, top);
    if (gr_one_in(draw, 3))
        return gr_least(power + gr_random_below(draw->random, power), limit + 1);
    uint64_t size = power * GR_PICK(draw->random, multiples);
    while (size > limit && size > 1)
        size /= 2;
    return size + (uint64_t)gr_random_between(draw->random, size > 1 ? -1 : 0, 1);
}

uint64_t gr_draw_columns(const gr_drawing *draw)
{
    static const uint64_t usual[] = {2, 3, 4, 8, 16, 32, 64, 64, 100, 128, 129, 256, 1024};
    if (gr_one_in(draw, 3))
        return 1;
    if (gr_one_in(draw, 5))
        return gr_draw_size(draw, gr_least(draw->budget, gr_one_in(draw, 4) ? 1 << 17 : 1 << 9),
                            false);
    return gr_least(GR_PICK(draw->random, usual), draw->budget);
}

uint64_t gr_draw_rows(const gr_drawing *draw, uint64_t cols)
{
    return gr_draw_size(draw, gr_row_limit(draw, cols), draw->large);
}

uint64_t gr_draw_groups(const gr_drawing *draw, uint64_t entries, uint64_t cols)
{
    const uint64_t limits[] = {4, 1024, entries / 16 + 1, entries + 1, 1 << 20};
    uint64_t limit = GR_PICK(draw->random, limits);
    if (entries == 0 && gr_one_in(draw, 4))
        return 0;
    return gr_draw_size(draw, gr_least(limit, gr_row_limit(draw, cols)), false);
}

gpureduce_dtype gr_draw_dtype(const gr_drawing *draw)
{
    static const gpureduce_dtype dtypes[] = {GPUREDUCE_F32, GPUREDUCE_F32, GPUREDUCE_F32,
                                             GPUREDUCE_F64, GPUREDUCE_F16, GPUREDUCE_BF16,
                                             GPUREDUCE_I32, GPUREDUCE_I64};
    return GR_PICK(draw->random, dtypes);
}

gpureduce_dtype gr_draw_float_dtype(const gr_drawing *draw)
{
    static const gpureduce_dtype dtypes[] = {GPUREDUCE_F32, GPUREDUCE_F32,  GPUREDUCE_F32,
                                             GPUREDUCE_F16, GPUREDUCE_BF16, GPUREDUCE_F64};
    return GR_PICK(draw->random, dtypes);
}

gpureduce_array gr_draw_integers(const gr_drawing *draw, uint64_t rows)
{
    return gpureduce_array_at(NULL, gr_one_in(draw, 2) ? GPUREDUCE_I32 : GPUREDUCE_I64, rows, 1);
}

void gr_draw_x(const gr_drawing *draw)
{
    uint64_t cols = gr_draw_columns(draw);
    uint64_t rows = gr_draw_rows(draw, cols);
    draw->job->x = gpureduce_array_at(NULL, gr_draw_dtype(draw), rows, cols);
}

void gr_draw_segments(const gr_drawing *draw, uint64_t groups)
{
    if (gr_one_in(draw, 2))
        draw->job->offsets = gr_draw_integers(draw, groups + 1);
    else
        draw->job->lengths = gr_draw_integers(draw, groups);
}

void gr_draw_flags(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    /* Drawing the later flags here would change what every seed means. */
    for (uint32_t flag = 1; flag <= GPUREDUCE_RESET; flag <<= 1)
        if (gr_one_in(draw, 4))
            job->flags |= flag & gr_operation_flags(gr_operation(job->operation));
    if (job->op != GPUREDUCE_SUM && job->op != GPUREDUCE_PROD && job->op != GPUREDUCE_MIN &&
        job->op != GPUREDUCE_MAX)
        job->flags &= ~(uint32_t)GPUREDUCE_ACCUMULATE;
    if (job->op == GPUREDUCE_VAR || job->op == GPUREDUCE_STD)
        job->ddof = (uint32_t)gr_random_below(draw->random, 3);
}

void gr_draw_fill(const gr_drawing *draw, bool whole)
{
    static const double fills[] = {-1, 7, INFINITY, -INFINITY, /* floats only: */ 0.1, NAN};
    if (gr_job_takes(draw->job, GR_FILL) && gr_one_in(draw, 2))
        draw->job->fill = fills[gr_random_below(draw->random, GR_COUNT(fills) - (whole ? 2 : 0))];
}

void gr_draw_output(const gr_drawing *draw, uint64_t groups)
{
    gpureduce_job *job = draw->job;
    const gr_operation_info *info = gr_operation(job->operation);
    gr_error error;
    if (gr_job_output(job, groups, &job->out, &error) != GPUREDUCE_OK)
        errx(1, "drew a bad %s job: %s", info->name, error.message);
    gr_draw_fill(draw, gr_dtype_is_integer(job->out.dtype));
    if (job->fill != 0 && job->operation == GPUREDUCE_COPY)
        job->flags |= GPUREDUCE_RESET;
    if (job->operation == GPUREDUCE_REDUCE && gr_one_in(draw, 4))
        job->out = gpureduce_array_at(NULL, job->out.dtype, 1, job->out.rows);
    if ((job->op == GPUREDUCE_MIN || job->op == GPUREDUCE_MAX) &&
        (info->optional & GR_BIT(GR_POSITIONS)) && !(job->flags & GPUREDUCE_ACCUMULATE) &&
        gr_one_in(draw, 2))
        job->positions = gpureduce_array_at(NULL, GPUREDUCE_I64, job->out.rows, job->out.cols);
}

void gr_draw_manner(const gr_drawing *draw, gr_trial *trial)
{
    gpureduce_job *job = draw->job;
    trial->planned = job->index.dtype && gr_job_is(job, GR_TAKES_PLAN) &&
                     !(job->flags & GPUREDUCE_ELEMENTWISE) && gr_one_in(draw, 3);
    trial->plan_flags = trial->planned ? job->flags & GPUREDUCE_SKIP_INVALID : 0;
    /* What a plan has dropped stays dropped, whatever the job's own flags. */
    if (trial->planned && gr_one_in(draw, 2))
        job->flags &= ~(uint32_t)GPUREDUCE_SKIP_INVALID;
    trial->captured = gr_one_in(draw, 5);
    trial->chained = trial->captured && gr_one_in(draw, 2);
    trial->after_fault = !trial->planned && gr_one_in(draw, trial->captured ? 2 : 10);
}

void gr_draw_budget(gr_drawing *draw, uint64_t max_elements)
{
    static const int budget_bits[] = {8, 10, 12, 12, 13, 14, 15, 16, 17, 18};
    draw->large = gr_one_in(draw, 16);
    int bits = draw->large ? (int)gr_random_between(draw->random, 19, 23)
                           : GR_PICK(draw->random, budget_bits);
    draw->budget = gr_least(UINT64_C(1) << bits, max_elements);
}

void gr_finish_trial(const gr_drawing *draw, gr_trial *trial, uint64_t seed)
{
    gr_error error;
    gr_draw_manner(draw, trial);
    trial->seed = seed;
    if (gr_job_check(&trial->job, &error) != GPUREDUCE_OK)
        errx(1, "seed %" PRIu64 " drew a bad job: %s", seed, error.message);
}
