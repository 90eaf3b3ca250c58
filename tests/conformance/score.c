/* Failures are broken down by operator and type, which often points at the cause. */
#include "tests/conformance/score.h"

#include <inttypes.h>

void gr_score_print_trial(const char *prefix, const gr_trial *trial)
{
    printf("%s ", prefix);
    gr_trial_describe(trial, stdout);
    printf("%s%s\n", trial->complaint[0] ? ": " : "", trial->complaint);
    fflush(stdout);
}

void gr_score_add(gr_score *score, const gr_trial *trial, uint64_t show)
{
    const gpureduce_job *job = &trial->job;
    gr_operation_score *own = &score->operations[job->operation];
    if (!trial->complaint[0]) {
        own->passed++;
        own->refused += trial->status == GPUREDUCE_BAD_DATA && !trial->fault_hidden;
        return;
    }
    own->failed++;
    own->failed_by_dtype[gr_trial_dtype(trial)]++;
    /* One operator's failures leave room for the others'. */
    bool fresh = own->failed_by_operator[job->op]++ <= show / 3;
    if (own->shown < show && (fresh || !gr_operation(job->operation)->operators)) {
        own->shown++;
        gr_score_print_trial("FAIL", trial);
    }
}

static void print_counts(const gr_words *words, const uint64_t *counts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (counts[i])
            printf(" %s:%" PRIu64, gr_word(words, (int)i), counts[i]);
}

bool gr_score_report(const gr_score *score)
{
    uint64_t passed = 0;
    uint64_t failed = 0;
    for (size_t operation = 1; operation < GR_COUNT(score->operations); operation++) {
        const gr_operation_score *own = &score->operations[operation];
        if (own->passed + own->failed == 0)
            continue;
        printf("%-11s %6" PRIu64 " passed (%" PRIu64 " on bad data), %" PRIu64 " failed",
               gr_operation((int)operation)->name, own->passed, own->refused, own->failed);
        if (gr_operation((int)operation)->operators)
            print_counts(&gr_operator_words, own->failed_by_operator,
                         GR_COUNT(own->failed_by_operator));
        print_counts(&gr_dtype_words, own->failed_by_dtype, GR_COUNT(own->failed_by_dtype));
        printf("\n");
        passed += own->passed;
        failed += own->failed;
    }
    printf("%-11s %6" PRIu64 " passed, %" PRIu64 " failed\n", "all", passed, failed);
    return passed > 0 && failed == 0;
}
