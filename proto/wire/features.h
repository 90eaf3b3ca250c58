/* The features that a client and a daemon agree on in `hello`.
 *
 * The client lists those that it knows, and the daemon answers with those of them that it offers.
 * Each side passes over a word that it does not know. */
#ifndef GR_PROTO_WIRE_FEATURES_H
#define GR_PROTO_WIRE_FEATURES_H

#include "proto/job/job.h"

/* Every job that release 0.1 would refuse needs a feature: that daemon calls such a job invalid, so
 * the library has to refuse it first, as unsupported.
 *
 * Each later operation is a feature by itself, whose word is the operation's. These features have
 * the lowest numbers, in the order of operations.def. */
enum {
    GR_FIRST_FEATURED_OPERATION = GPUREDUCE_MAKE_PLAN + 1,
    GR_OPERATION_FEATURE_COUNT = GR_OPERATION_LIMIT - GR_FIRST_FEATURED_OPERATION
};

/* Any other such job needs a row here. It gives a feature's enumerator, its word on the wire, its
 * name in messages, and the condition under which a checked `job` needs it. */
#define GR_JOB_FEATURES(ROW)                                                                       \
    ROW(RESET_FILL, "reset_fill", "a reset with a fill",                                           \
        (job->flags & GPUREDUCE_RESET) && !gr_fill_is_zero_bits(job))                              \
    ROW(COUNT_FIRST_LAST, "count_first_last", "this operator", job->op >= GPUREDUCE_COUNT)         \
    ROW(SKIP_NAN, "skip_nan", "skip_nan", job->flags &GPUREDUCE_SKIP_NAN)                          \
    ROW(ELEMENTWISE, "elementwise", "an index for each element",                                   \
        job->flags &GPUREDUCE_ELEMENTWISE)                                                         \
    ROW(HEAD_WEIGHTS, "head_weights", "a weight for each head",                                    \
        gr_job_is(job, GR_ROWS_ARE_ENTRIES) && job->weights.cols > 1)                              \
    ROW(SOFTMAX_FORMS, "softmax_forms", "this form of softmax",                                    \
        (gr_job_is(job, GR_NEEDS_GROUPING) && job->per) ||                                         \
            (job->flags & (GPUREDUCE_LOG | GPUREDUCE_ZERO_MASKED)))                                \
    ROW(PAD_TO, "pad_to", "pad_to", job->pad_to)

/* The features of a connection depend on the back end and the daemon's configuration. */
#define GR_FEATURES(ROW)                                                                           \
    ROW(RINGS, "rings", , )                                                                        \
    ROW(IMPORT_FD, "import_fd", , )                                                                \
    ROW(IMPORT_IPC, "import_ipc", , )                                                              \
    ROW(PROBE, "probe", , )                                                                        \
    ROW(TABLES, "tables", , )                                                                      \
    ROW(PERSIST, "persist", , )                                                                    \
    GR_JOB_FEATURES(ROW)

#define GR_FEATURE_NUMBER(NAME, ...) GR_NUMBER_OF_FEATURE_##NAME,
#define GR_FEATURE_BIT(NAME, ...) GR_FEATURE_##NAME = 1 << GR_NUMBER_OF_FEATURE_##NAME,
#define GR_FEATURE_OR(NAME, ...) | GR_FEATURE_##NAME
enum {
    GR_LAST_OPERATION_FEATURE = GR_OPERATION_FEATURE_COUNT - 1,
    GR_FEATURES(GR_FEATURE_NUMBER) GR_FEATURE_COUNT
};
enum { GR_FEATURES(GR_FEATURE_BIT) };
enum {
    GR_OPERATION_FEATURES = (1 << GR_OPERATION_FEATURE_COUNT) - 1,
    GR_ALL_FEATURES = GR_OPERATION_FEATURES GR_FEATURES(GR_FEATURE_OR),
    /* A daemon offers all of these that it knows. */
    GR_ALL_JOB_FEATURES = GR_OPERATION_FEATURES GR_JOB_FEATURES(GR_FEATURE_OR)
};

/* A feature's word is found by the number of its bit. */
extern const gr_words gr_feature_words;

/* Says that `what` needs the feature of this number, which the daemon of version `software` lacks.
 */
gpureduce_status gr_fail_feature(const char *what, int feature, const char *software,
                                 gr_error *error);

/* Returns GPUREDUCE_UNSUPPORTED if a checked job needs a feature that is not among those `offered`
 * by the daemon of version `software`. */
gpureduce_status gr_features_check(const gpureduce_job *job, uint32_t offered, const char *software,
                                   gr_error *error);

#endif
