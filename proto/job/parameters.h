/* The parameters and flags of a job, as tables. */
#ifndef GR_PROTO_JOB_PARAMETERS_H
#define GR_PROTO_JOB_PARAMETERS_H

#include "proto/job/words.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A job's scalar fields, besides its operator and its flags. */
typedef enum gr_parameter {
    GR_PER,
    GR_DDOF,
    GR_GROUPS,
    GR_FILL,
    GR_RANGE,
    GR_ALIGN,
    GR_PADDING,
    GR_PAD_TO,
    GR_HEADS,
    GR_K,
    GR_KEY_COUNT,
    GR_PARAMETER_COUNT
} gr_parameter;

/* Bits by gr_parameter: those that the job sets to something other than zero. */
uint32_t gr_job_parameters(const gpureduce_job *job);

/* Whether `fill` is +0, which is stored as zero bits in every type. */
bool gr_fill_is_zero_bits(const gpureduce_job *job);

/* Each row gives a flag's enumerator and its word, in the order of their bits. */
#define GR_FLAGS(ROW)                                                                              \
    ROW(DETERMINISTIC, "deterministic")                                                            \
    ROW(ACCUMULATE, "accumulate")                                                                  \
    ROW(SKIP_INVALID, "skip_invalid")                                                              \
    ROW(EXCLUSIVE, "exclusive")                                                                    \
    ROW(REVERSE, "reverse")                                                                        \
    ROW(RESET, "reset")                                                                            \
    ROW(ZERO_INVALID, "zero_invalid")                                                              \
    ROW(SKIP_PADDING, "skip_padding")                                                              \
    ROW(SKIP_NAN, "skip_nan")                                                                      \
    ROW(ELEMENTWISE, "elementwise")                                                                \
    ROW(LOG, "log")                                                                                \
    ROW(ZERO_MASKED, "zero_masked")                                                                \
    ROW(SMALLEST, "smallest")

#define GR_FLAG_BIT(NAME, word) GR_BIT_OF_##NAME,
enum { GR_FLAGS(GR_FLAG_BIT) GR_FLAG_COUNT };

/* A flag's word is found by the number of its bit. */
extern const gr_words gr_parameter_words, gr_flag_words;

#ifdef __cplusplus
}
#endif

#endif
