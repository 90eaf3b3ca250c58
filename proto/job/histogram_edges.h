/* Which bin of a histogram a value falls in, by NumPy's rule, for both back ends.
 *
 * Edge i is lo + i * step, and the last is hi. For f32, f16 and bf16 samples the edges are rounded
 * to f32, so that 0.1f lies on the edge 0.1. A value belongs to the last bin whose lower edge it
 * reaches. Kernels may guess faster, if they come here for values close to an edge.
 */
#ifndef GR_PROTO_JOB_HISTOGRAM_EDGES_H
#define GR_PROTO_JOB_HISTOGRAM_EDGES_H

#include "proto/job/operations.h"

typedef struct gr_bins {
    double lo, hi, step;
    int32_t count;
    bool single; /* the edges are rounded to f32 */
} gr_bins;

static inline gr_bins gr_bins_over(double lo, double hi, uint64_t count, gpureduce_dtype samples)
{
    gr_bins bins = {lo, hi, (hi - lo) / (double)count, (int32_t)count,
                    samples != GPUREDUCE_F64 && !gr_dtype_is_integer(samples)};
    return bins;
}

static inline gr_bins gr_bins_of(const gpureduce_job *job)
{
    return gr_bins_over(job->lo, job->hi, job->out.rows, job->x.dtype);
}

/* Whether no two edges are equal. A job is refused otherwise, as it is by NumPy. */
bool gr_bins_are_distinct(const gr_bins *bins);

GR_PORTABLE_FUNCTION double gr_bins_edge(const gr_bins *bins, int32_t i)
{
    /* A fused multiply-add would round differently. Host code is built with contraction off. */
#ifdef __CUDA_ARCH__
    double edge = __dadd_rn(__dmul_rn(i, bins->step), bins->lo);
#else
    double edge = i * bins->step + bins->lo;
#endif
    if (i == bins->count)
        edge = bins->hi;
    return bins->single ? (float)edge : edge;
}

/* The bin, or -1 for NaN, an infinity and any value outside the range. */
GR_PORTABLE_FUNCTION int32_t gr_bins_find(const gr_bins *bins, double value)
{
    if (!(value >= gr_bins_edge(bins, 0) && value <= gr_bins_edge(bins, bins->count)) ||
        value * 0 != 0)
        return -1;
    int32_t low = 0;
    int32_t high = bins->count - 1;
    double guess = (value - bins->lo) / bins->step;
    int32_t probe = guess > 0 ? (guess < high ? (int32_t)guess : high) : 0;
    /* The guess and its neighbour settle it, unless the bins are as narrow as the rounding. */
    for (int round = 0; low < high; round++) {
        if (round >= 2)
            probe = high - (high - low) / 2;
        if (value >= gr_bins_edge(bins, probe))
            low = probe++;
        else
            high = --probe;
    }
    return low;
}

#endif
