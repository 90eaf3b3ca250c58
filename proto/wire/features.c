/* Expands the table of features into their words, and into the check of a job against them. */
#include "proto/wire/features.h"

_Static_assert(GR_FEATURE_COUNT < 32, "a set of features must fit an int");

#define WORD(NAME, word, ...) word,
GR_DEFINE_WORDS(feature, GR_FEATURES(WORD));

gpureduce_status gr_features_check(const gpureduce_job *job, uint32_t offered, const char *software,
                                   gr_error *error)
{
#define CHECK(NAME, word, name, needed)                                                            \
    if (!(offered & GR_FEATURE_##NAME) && (needed))                                                \
        return gr_fail(error, GPUREDUCE_UNSUPPORTED,                                               \
                       "%s needs the feature \"%s\", which this daemon (version %s) lacks", name,  \
                       word, software);
    GR_JOB_FEATURES(CHECK)
    return GPUREDUCE_OK;
}
