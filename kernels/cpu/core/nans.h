/* Finds and replaces the NaNs of a block. */
#ifndef GR_KERNELS_CPU_CORE_NANS_H
#define GR_KERNELS_CPU_CORE_NANS_H

#include "kernels/cpu/core/state.h"

static inline bool gr_skips_nan(const gpureduce_job *job)
{
    return (job->flags & GPUREDUCE_SKIP_NAN) && gr_dtype_is_float(job->x.dtype);
}

/* Sets a byte for each float: 1 for a number, and 0 for a NaN. */
void gr_find_numbers(uint8_t *is_number, const void *values, gpureduce_dtype dtype, size_t count);

/* Copies f32 or f64 values, with `stand_in` in the place of each NaN. */
void gr_replace_nans(void *out, const void *values, gpureduce_dtype dtype, size_t count,
                     gr_scalar stand_in);

#endif
