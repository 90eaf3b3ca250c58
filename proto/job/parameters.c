#include "proto/job/parameters.h"

#include <math.h>

GR_DEFINE_WORDS(parameter, "per", "ddof", "groups", "fill", "range", "align", "padding", "pad_to",
                "heads", "k", "key_count");

#define WORD(NAME, word) word,
GR_DEFINE_WORDS(flag, GR_FLAGS(WORD));

uint32_t gr_job_parameters(const gpureduce_job *job)
{
    return (job->per ? GR_BIT(GR_PER) : 0) | (job->ddof ? GR_BIT(GR_DDOF) : 0) |
           (job->groups ? GR_BIT(GR_GROUPS) : 0) | (job->fill != 0 ? GR_BIT(GR_FILL) : 0) |
           (job->lo != 0 || job->hi != 0 ? GR_BIT(GR_RANGE) : 0) |
           (job->align ? GR_BIT(GR_ALIGN) : 0) | (job->padding ? GR_BIT(GR_PADDING) : 0) |
           (job->pad_to ? GR_BIT(GR_PAD_TO) : 0) | (job->heads ? GR_BIT(GR_HEADS) : 0) |
           (job->k ? GR_BIT(GR_K) : 0) | (job->key_count ? GR_BIT(GR_KEY_COUNT) : 0);
}

bool gr_fill_is_zero_bits(const gpureduce_job *job)
{
    return job->fill == 0 && !signbit(job->fill);
}
