/* Expands the table of features into their words, and into the check of a job against them. */
#include "proto/wire/features.h"

_Static_assert(GR_FEATURE_COUNT < 32, "a set of features must fit an int");

/* The words of all operations come first, and the features start with the first that is one. */
static const char *const words[] = {[GR_NO_OPERATION] = NULL,
#define GR_OPERATION(NAME, word, ...) #word,
#include "proto/job/operations.def"
#undef GR_OPERATION
#define WORD(NAME, word, ...) word,
                                    GR_FEATURES(WORD)};
const gr_words gr_feature_words = {words + GR_FIRST_FEATURED_OPERATION, GR_FEATURE_COUNT};

gpureduce_status gr_fail_feature(const char *what, int feature, const char *software,
                                 gr_error *error)
{
    return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                   "%s needs the feature \"%s\", which this daemon (version %s) lacks", what,
                   gr_word(&gr_feature_words, feature), software);
}

gpureduce_status gr_features_check(const gpureduce_job *job, uint32_t offered, const char *software,
                                   gr_error *error)
{
    int operation_feature = (int)job->operation - GR_FIRST_FEATURED_OPERATION;
    if (operation_feature >= 0 && !(offered & GR_BIT(operation_feature)))
        return gr_fail_feature("this operation", operation_feature, software, error);
#define CHECK(NAME, word, name, needed)                                                            \
    if (!(offered & GR_FEATURE_##NAME) && (needed))                                                \
        return gr_fail_feature(name, GR_NUMBER_OF_FEATURE_##NAME, software, error);
    GR_JOB_FEATURES(CHECK)
    return GPUREDUCE_OK;
}
