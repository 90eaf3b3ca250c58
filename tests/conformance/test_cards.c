/* The rules of kernels/cuda/core/card.h, for drawn jobs on drawn cards. A strategy may have only a
 * narrow range of shapes, which the grids of test_programs.c can miss. No GPU is needed. */
#include "kernels/cuda/compile.h"
#include "tests/conformance/drawing.h"
#include "tests/support/fields.h"
#include "tests/support/unit.h"

#include <inttypes.h>
#include <math.h>

enum { CARDS_PER_JOB = 3 };

/* Every order of magnitude is as likely. */
static uint64_t draw_magnitude(gr_random *random, double least, double most)
{
    return (uint64_t)(least * pow(most / least, gr_random_unit(random)));
}

static gr_cuda_card draw_card(gr_random *random)
{
    static const uint32_t shared_kib[] = {48, 64, 99, 163, 227, 227, 227};
    gr_cuda_card card = {.sm_count = (uint32_t)gr_random_between(random, 8, 200)};
    card.l2_bytes = (uint32_t)gr_random_between(random, 2, 128) << 20;
    card.shared_bytes = GR_PICK(random, shared_kib) << 10;
    card.has_pdl = card.shared_bytes > GR_CUDA_MAX_SHARED;
    return card;
}

/* A job by an index, whose strategy depends most on the card. It may be too large to run. */
static void draw_indexed(gr_trial *trial, uint64_t seed)
{
    static const gpureduce_operator ops[] = {GPUREDUCE_SUM,  GPUREDUCE_SUM,   GPUREDUCE_SUM,
                                             GPUREDUCE_MEAN, GPUREDUCE_MEAN,  GPUREDUCE_MAX,
                                             GPUREDUCE_VAR,  GPUREDUCE_COUNT, GPUREDUCE_LAST};
    gr_random random = {seed};
    gpureduce_job *job = &trial->job;
    gr_drawing draw = {.random = &random, .job = job};
    uint64_t entries = draw_magnitude(&random, 1 << 15, 1 << 28);
    uint64_t groups = draw_magnitude(&random, 1 << 4, 1 << 26);
    uint64_t cols = draw_magnitude(&random, 1, 1 << 7);
    *job = gpureduce_job_of(GPUREDUCE_SCATTER, GR_PICK(&random, ops));
    job->x = gpureduce_array_at(NULL, gr_draw_dtype(&draw), entries, cols);
    job->index = gr_draw_integers(&draw, entries);
    if (gr_one_in(&draw, 8)) {
        job->operation = GPUREDUCE_SOFTMAX;
        job->op = GPUREDUCE_SUM;
        job->groups = groups;
    } else if (gr_one_in(&draw, 8)) {
        job->operation = gr_one_in(&draw, 2) ? GPUREDUCE_BINCOUNT : GPUREDUCE_HISTOGRAM;
        job->op = GPUREDUCE_SUM;
        job->hi = job->operation == GPUREDUCE_HISTOGRAM;
        job->x = job->index;
        job->index = (gpureduce_array){0};
    } else if (gr_one_in(&draw, 8)) {
        job->gather = job->index;
    }
    gr_draw_flags(&draw);
    gr_draw_output(&draw, groups);
}

static void compile(const gpureduce_job *job, const gr_cuda_card *card, gr_cuda_program *program)
{
    gr_error error;
    gr_job located = gr_job_located(job, 0, GR_ON_DEVICE);
    if (gr_cuda_compile(&located, &(gr_cuda_setting){.card = card}, program, &error))
        fail_msg("%s", error.message);
}

static void check_seeds(void (*draw)(gr_trial *trial, uint64_t seed), uint64_t seeds)
{
    static gr_trial trial;
    static gr_cuda_program reference;
    static gr_cuda_program program;
    for (uint64_t seed = 0; seed < seeds; seed++) {
        gr_random random = {~seed};
        draw(&trial, seed);
        compile(&trial.job, NULL, &reference);
        for (int turn = 0; turn < CARDS_PER_JOB; turn++) {
            gr_cuda_card card = draw_card(&random);
            compile(&trial.job, &card, &program);
            if (program.scratch_bytes > reference.scratch_bytes)
                fail_msg("seed %" PRIu64 " takes %" PRIu64 " bytes on card %d, not %" PRIu64, seed,
                         program.scratch_bytes, turn, reference.scratch_bytes);
            for (size_t launch = 0; launch < program.count; launch++)
                if (program.launches[launch].shared_bytes > card.shared_bytes)
                    fail_msg("seed %" PRIu64 " outgrows card %d's shared memory", seed, turn);
        }
    }
}

TEST(a_job_by_an_index_fits_any_card)
{
    check_seeds(draw_indexed, 200000);
}

TEST(a_long_conformance_trial_fits_any_card)
{
    check_seeds(gr_trial_draw_long_sum, 1000);
    check_seeds(gr_trial_draw_long_fold, 5000);
    check_seeds(gr_trial_draw_long_extended, 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_by_an_index_fits_any_card),
        cmocka_unit_test(a_long_conformance_trial_fits_any_card),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
