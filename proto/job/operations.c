#include "proto/job/operations.h"

#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum {
    ALL_OPERATORS = GR_BIT(GPUREDUCE_LOGSUMEXP + 1) - 1,
    RUNNING_OPERATORS = GR_BIT(GPUREDUCE_SUM) | GR_BIT(GPUREDUCE_PROD) | GR_BIT(GPUREDUCE_MIN) |
                        GR_BIT(GPUREDUCE_MAX),
    X_AND_OUT = GR_BIT(GR_X) | GR_BIT(GR_OUT),
    SEGMENTS = GR_BIT(GR_OFFSETS) | GR_BIT(GR_LENGTHS),
    FOLD_EXTRAS = GR_BIT(GR_GATHER) | GR_BIT(GR_WEIGHTS) | GR_BIT(GR_POSITIONS),
    FOLD_PARAMETERS = GR_BIT(GR_DDOF) | GR_BIT(GR_FILL),
    FOLD_FLAGS = GPUREDUCE_DETERMINISTIC | GPUREDUCE_ACCUMULATE,
    ALL_OUTPUTS = (GR_BIT(GPUREDUCE_MAX_OUTPUTS) - 1) << GR_OUTPUT_0,
};

static const gr_operation_info operations[] = {
    [GPUREDUCE_REDUCE] = {.name = "reduce",
                          .summary = "fold an array to one value, or one per row or column",
                          .operators = ALL_OPERATORS,
                          .required = X_AND_OUT,
                          .optional = GR_BIT(GR_POSITIONS),
                          .parameters = FOLD_PARAMETERS | GR_BIT(GR_PER),
                          .flags = FOLD_FLAGS},
    [GPUREDUCE_SCATTER] = {.name = "scatter",
                           .summary = "fold rows into the groups that an index names",
                           .operators = ALL_OPERATORS,
                           .required = X_AND_OUT | GR_BIT(GR_INDEX),
                           .optional = FOLD_EXTRAS,
                           .parameters = FOLD_PARAMETERS,
                           .flags = FOLD_FLAGS | GPUREDUCE_SKIP_INVALID},
    [GPUREDUCE_SEGMENT] = {.name = "segment",
                           .summary = "fold contiguous groups of rows",
                           .operators = ALL_OPERATORS,
                           .required = X_AND_OUT,
                           .optional = FOLD_EXTRAS,
                           .grouping = SEGMENTS,
                           .needs_grouping = true,
                           .parameters = FOLD_PARAMETERS,
                           .flags = FOLD_FLAGS | GPUREDUCE_SKIP_INVALID},
    [GPUREDUCE_GATHER] = {.name = "gather",
                          .summary = "pick the rows that an index names",
                          .required = X_AND_OUT | GR_BIT(GR_INDEX),
                          .parameters = GR_BIT(GR_FILL),
                          .flags = GPUREDUCE_DETERMINISTIC | GPUREDUCE_SKIP_INVALID},
    [GPUREDUCE_SOFTMAX] = {.name = "softmax",
                           .summary = "normalise each column within groups of rows",
                           .required = X_AND_OUT,
                           .grouping = SEGMENTS | GR_BIT(GR_INDEX),
                           .needs_grouping = true,
                           .parameters = GR_BIT(GR_GROUPS) | GR_BIT(GR_FILL),
                           .flags = GPUREDUCE_DETERMINISTIC | GPUREDUCE_SKIP_INVALID},
    [GPUREDUCE_SCAN] = {.name = "scan",
                        .summary = "running sum, product, minimum or maximum",
                        .operators = RUNNING_OPERATORS,
                        .required = X_AND_OUT,
                        .grouping = SEGMENTS,
                        .parameters = GR_BIT(GR_PER),
                        .flags = GPUREDUCE_DETERMINISTIC | GPUREDUCE_EXCLUSIVE | GPUREDUCE_REVERSE},
    [GPUREDUCE_OFFSETS] = {.name = "offsets",
                           .summary = "turn split sizes into checked, scaled offsets",
                           .required = GR_BIT(GR_X) | GR_BIT(GR_OUTPUT_0),
                           .optional = ALL_OUTPUTS,
                           .parameters = GR_BIT(GR_ALIGN),
                           .flags = GPUREDUCE_DETERMINISTIC},
    [GPUREDUCE_HISTOGRAM] = {.name = "histogram",
                             .summary = "count values in equal bins",
                             .required = X_AND_OUT,
                             .optional = GR_BIT(GR_WEIGHTS),
                             .parameters = GR_BIT(GR_RANGE),
                             .flags = FOLD_FLAGS},
    [GPUREDUCE_BINCOUNT] = {.name = "bincount",
                            .summary = "count each whole number",
                            .required = X_AND_OUT,
                            .optional = GR_BIT(GR_WEIGHTS),
                            .flags = FOLD_FLAGS | GPUREDUCE_SKIP_INVALID},
    [GPUREDUCE_COPY] = {.name = "copy",
                        .summary = "copy an array between buffers",
                        .required = X_AND_OUT,
                        .flags = GPUREDUCE_DETERMINISTIC | GPUREDUCE_RESET},
    [GPUREDUCE_MAKE_PLAN] = {.name = "make_plan",
                             .summary = "sort an index once, for many scatters",
                             .required = GR_BIT(GR_INDEX) | GR_BIT(GR_OUT),
                             .flags = GPUREDUCE_DETERMINISTIC | GPUREDUCE_SKIP_INVALID},
};

#define WORDS(table, ...)                                                                          \
    static const char *const table##_names[] = {__VA_ARGS__};                                      \
    const gr_words gr_##table##_words = {table##_names, COUNT(table##_names)}

WORDS(status, "ok", "invalid", "bad_data", "no_memory", "limit", "not_found", "exists", "denied",
      "stale", "cancelled", "timeout", "unreachable", "disconnected", "outcome_unknown",
      "restarted", "device_fault", "protocol", "unsupported", "system");
WORDS(dtype, NULL, "f32", "f64", "f16", "bf16", "i32", "i64", "plan");
WORDS(operator, "sum", "mean", "prod", "min", "max", "argmin", "argmax", "var", "std", "logsumexp");
WORDS(per, "whole", "column", "row");
WORDS(role, "x", "index", "gather", "weights", "offsets", "lengths", "out", "positions",
      "outputs[0]", "outputs[1]", "outputs[2]", "outputs[3]", "outputs[4]", "outputs[5]",
      "outputs[6]", "outputs[7]");
WORDS(parameter, "per", "ddof", "groups", "fill", "range", "align");
WORDS(flag, "deterministic", "accumulate", "skip_invalid", "exclusive", "reverse", "reset");

const gr_operation_info *gr_operation(int operation)
{
    return operation > 0 && operation < COUNT(operations) ? &operations[operation] : NULL;
}

const char *gr_word(const gr_words *words, int number)
{
    return number >= 0 && number < words->count ? words->names[number] : NULL;
}

static bool spells(const char *word, const char *name, size_t length)
{
    return word && length && word[0] == name[0] && strlen(word) == length &&
           memcmp(word, name, length) == 0;
}

int gr_word_find(const gr_words *words, const char *name, size_t length)
{
    for (int i = 0; i < words->count; i++)
        if (spells(words->names[i], name, length))
            return i;
    return -1;
}

int gr_operation_find(const char *name, size_t length)
{
    for (int i = 0; i < COUNT(operations); i++)
        if (spells(operations[i].name, name, length))
            return i;
    return -1;
}

gpureduce_dtype gr_result_dtype(gpureduce_operator op, gpureduce_dtype dtype)
{
    switch (op) {
    case GPUREDUCE_MIN:
    case GPUREDUCE_MAX:
        return dtype;
    case GPUREDUCE_ARGMIN:
    case GPUREDUCE_ARGMAX:
        return GPUREDUCE_I64;
    case GPUREDUCE_SUM:
    case GPUREDUCE_PROD:
        return gr_dtype_is_integer(dtype) ? GPUREDUCE_I64 : dtype;
    default:
        return gr_dtype_is_integer(dtype) ? GPUREDUCE_F64 : dtype;
    }
}
