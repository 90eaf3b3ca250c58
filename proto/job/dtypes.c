#include "proto/job/dtypes.h"

#define WORD(NAME, word, size, ARITHMETIC) [GPUREDUCE_##NAME] = (word),
GR_DEFINE_WORDS(dtype, GR_DTYPES(WORD));

gpureduce_dtype gr_result_dtype(gpureduce_operator op, gpureduce_dtype dtype)
{
    switch (op) {
    case GPUREDUCE_MIN:
    case GPUREDUCE_MAX:
    case GPUREDUCE_FIRST:
    case GPUREDUCE_LAST:
        break;
    case GPUREDUCE_ARGMIN:
    case GPUREDUCE_ARGMAX:
    case GPUREDUCE_COUNT:
        return GPUREDUCE_I64;
    case GPUREDUCE_SUM:
    case GPUREDUCE_PROD:
        return gr_dtype_is_integer(dtype) ? GPUREDUCE_I64 : dtype;
    case GPUREDUCE_MEAN:
    case GPUREDUCE_VAR:
    case GPUREDUCE_STD:
    case GPUREDUCE_LOGSUMEXP:
    case GPUREDUCE_WEIGHTED_MEAN:
        return gr_dtype_is_integer(dtype) ? GPUREDUCE_F64 : dtype;
    }
    return dtype;
}
