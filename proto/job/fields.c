#include "proto/job/fields.h"

#define ONE_ARRAY(member)                                                                          \
    {                                                                                              \
        .offset = offsetof(gpureduce_job, member), .count = 1,                                     \
        .names = (const char *const[]){#member},                                                   \
    }

static const char *const output_names[GPUREDUCE_MAX_OUTPUTS] = {
    "outputs[0]", "outputs[1]", "outputs[2]", "outputs[3]",
    "outputs[4]", "outputs[5]", "outputs[6]", "outputs[7]"};

const gr_role_info gr_roles[GR_ROLE_COUNT] = {
    [GR_X] = ONE_ARRAY(x),
    [GR_INDEX] = ONE_ARRAY(index),
    [GR_GATHER] = ONE_ARRAY(gather),
    [GR_WEIGHTS] = ONE_ARRAY(weights),
    [GR_OFFSETS] = ONE_ARRAY(offsets),
    [GR_LENGTHS] = ONE_ARRAY(lengths),
    [GR_OUT] = ONE_ARRAY(out),
    [GR_POSITIONS] = ONE_ARRAY(positions),
    [GR_OUTPUTS] = {.offset = offsetof(gpureduce_job, outputs[0].array),
                    .stride = sizeof(gpureduce_offsets_output),
                    .count = GPUREDUCE_MAX_OUTPUTS,
                    .names = output_names},
};

GR_DEFINE_WORDS(parameter, "per", "ddof", "groups", "fill", "range", "align");

#define WORD(NAME, word) word,
GR_DEFINE_WORDS(flag, GR_FLAGS(WORD));

uint32_t gr_job_parameters(const gpureduce_job *job)
{
    return (job->per ? GR_BIT(GR_PER) : 0) | (job->ddof ? GR_BIT(GR_DDOF) : 0) |
           (job->groups ? GR_BIT(GR_GROUPS) : 0) | (job->fill != 0 ? GR_BIT(GR_FILL) : 0) |
           (job->lo != 0 || job->hi != 0 ? GR_BIT(GR_RANGE) : 0) |
           (job->align ? GR_BIT(GR_ALIGN) : 0);
}
