#include "proto/job/operations.h"

#define ROLE(NAME) GR_BIT(GR_##NAME)
#define PARAMETER(NAME) GR_BIT(GR_##NAME)
#define OPERATOR(NAME) GR_BIT(GPUREDUCE_##NAME)
#define FOLDS ((GR_BIT(GR_OPERATOR_COUNT) - 1) & ~OPERATOR(WEIGHTED_MEAN))

const gr_operation_info gr_operations[GR_OPERATION_LIMIT] = {
#define GR_OPERATION(NAME, word, result, ...) [GPUREDUCE_##NAME] = {.name = #word, __VA_ARGS__},
#include "proto/job/operations.def"
#undef GR_OPERATION
};

static const char *const names[GR_OPERATION_LIMIT] = {
#define GR_OPERATION(NAME, word, ...) [GPUREDUCE_##NAME] = #word,
#include "proto/job/operations.def"
#undef GR_OPERATION
};

const gr_words gr_operation_words = {names, GR_OPERATION_LIMIT};
