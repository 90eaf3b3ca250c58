#include "proto/base/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void gr_error_set(gr_error *error, gpureduce_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
}

/* "<array>[position] is value, but <before><bound><after>"; the bound only if `after` is set. */
static const struct {
    const char *array, *before, *after;
} wordings[] = {
    [GPUREDUCE_FAULT_INDEX] = {"index", "the output has ", " rows"},
    [GPUREDUCE_FAULT_GATHER] = {"gather", "x has ", " rows"},
    [GPUREDUCE_FAULT_LOOKUP] = {"index", "x has ", " rows"},
    [GPUREDUCE_FAULT_BIN] = {"x", "there are ", " bins"},
    [GPUREDUCE_FAULT_OFFSET_START] = {"offsets", "the first offset must be 0", NULL},
    [GPUREDUCE_FAULT_OFFSET_ORDER] = {"offsets", "the offset before it is ", ""},
    [GPUREDUCE_FAULT_OFFSET_END] = {"offsets", "the offsets must end at ", ""},
    [GPUREDUCE_FAULT_LENGTH_NEGATIVE] = {"lengths", "a length cannot be negative", NULL},
    [GPUREDUCE_FAULT_LENGTH_LONG] = {"lengths", "that takes the total past ", " entries"},
    [GPUREDUCE_FAULT_SPLIT_NEGATIVE] = {"splits", "a split cannot be negative", NULL},
    [GPUREDUCE_FAULT_SPLIT_ALIGN] = {"splits", "every split must be a multiple of ", ""},
    [GPUREDUCE_FAULT_SPLIT_OVERFLOW] = {"splits", "the offset after it does not fit outputs[", "]"},
    [GPUREDUCE_FAULT_ABSENT] = {"index", "table ", " has no such id"},
    [GPUREDUCE_FAULT_PAIR] = {"index", "y has ", " rows"},
};

gpureduce_status gr_fail_fault(gr_error *error, const gpureduce_fault *fault)
{
    if (fault->code == GPUREDUCE_FAULT_LENGTH_SHORT)
        return gr_fail(error, GPUREDUCE_BAD_DATA,
                       "the %" PRIu64 " lengths add up to %" PRId64 ", but there are %" PRId64
                       " entries",
                       fault->position, fault->value, fault->bound);
    if (fault->code == GPUREDUCE_FAULT_UNQUANTISABLE)
        return gr_fail(error, GPUREDUCE_BAD_DATA,
                       "row %" PRIu64 " of x cannot be quantised: it holds NaN or infinity, or its "
                       "scale or bias would overflow",
                       fault->position);
    if (fault->code == GPUREDUCE_FAULT_CAPACITY)
        return gr_fail(error, GPUREDUCE_BAD_DATA,
                       "the result needs %" PRId64 " rows, but out has room for %" PRId64,
                       fault->value, fault->bound);
    if (fault->code == GPUREDUCE_FAULT_EDGE_ORDER)
        return gr_fail(error, GPUREDUCE_BAD_DATA,
                       "the edges of column %" PRId64 " must rise, but edge %" PRIu64
                       " is not above the one before it",
                       fault->bound, fault->position);
    if (fault->code >= sizeof wordings / sizeof *wordings || !wordings[fault->code].array)
        return gr_fail(error, GPUREDUCE_BAD_DATA,
                       "fault %" PRIu32 " at position %" PRIu64 ", which holds %" PRId64,
                       fault->code, fault->position, fault->value);

    char bound[48] = "";
    if (wordings[fault->code].after)
        snprintf(bound, sizeof bound, "%" PRId64 "%s", fault->bound, wordings[fault->code].after);
    return gr_fail(error, GPUREDUCE_BAD_DATA, "%s[%" PRIu64 "] is %" PRId64 ", but %s%s",
                   wordings[fault->code].array, fault->position, fault->value,
                   wordings[fault->code].before, bound);
}
