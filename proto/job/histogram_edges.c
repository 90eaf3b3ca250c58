/* Decides whether rounding leaves every edge of a histogram above the one before it. The daemon
 * asks this in its event loop, of up to 2^31 bins, so it cannot visit every edge. */
#include "proto/job/histogram_edges.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { VISITED_BINS = 4 };

/* Numbers the values of the edges' type in order, so that neighbouring values differ by 1. */
static int64_t rank_of(const gr_bins *bins, double edge)
{
    float size = fabsf((float)edge);
    double wide_size = fabs(edge);
    int32_t bits = 0;
    int64_t wide_bits = 0;
    memcpy(&bits, &size, sizeof bits);
    memcpy(&wide_bits, &wide_size, sizeof wide_bits);
    int64_t rank = bins->single ? bits : wide_bits;
    return edge < 0 ? -rank : rank;
}

/* Returns whether the values between two ranks are evenly spaced: of one sign and one exponent. */
static bool share_exponent(const gr_bins *bins, int64_t a, int64_t b)
{
    int fraction_bits = (bins->single ? FLT_MANT_DIG : DBL_MANT_DIG) - 1;
    return a >> fraction_bits == b >> fraction_bits;
}

/* Returns whether a bin is wider than twice the gap between the values next to `edge`. */
static bool is_amply_wide(const gr_bins *bins, double edge)
{
    return bins->single ? bins->step > 2 * (fabs(edge) * FLT_EPSILON + FLT_TRUE_MIN)
                        : bins->step > 2 * (fabs(edge) * DBL_EPSILON + DBL_TRUE_MIN);
}

/* Returns whether the edges from `first` to `last` rise strictly.
 * NOLINTNEXTLINE(misc-no-recursion): each call at least halves the bins, or leaves very few. */
static bool edges_rise(const gr_bins *bins, int32_t first, int32_t last)
{
    double low = gr_bins_edge(bins, first);
    double high = gr_bins_edge(bins, last);
    int32_t count = last - first;
    if (count <= 1 || !(low < high))
        return count == 0 || low < high;
    if (is_amply_wide(bins, low) && is_amply_wide(bins, high))
        return true;
    int64_t low_rank = rank_of(bins, low);
    int64_t high_rank = rank_of(bins, high);
    if ((uint64_t)high_rank - (uint64_t)low_rank < (uint64_t)count)
        return false;
    /* Among evenly spaced values, having a value for each edge is enough, unless the edges fall
     * halfway between values and round to even in pairs. A few bins show that. */
    if (count > VISITED_BINS && share_exponent(bins, low_rank, high_rank))
        return edges_rise(bins, first, first + VISITED_BINS);
    return edges_rise(bins, first, first + count / 2) && edges_rise(bins, first + count / 2, last);
}

bool gr_bins_are_distinct(const gr_bins *bins)
{
    /* The last edge is `hi` itself, so the last bin need not have the width of the others. */
    return edges_rise(bins, bins->count - 1, bins->count) && edges_rise(bins, 0, bins->count - 1);
}
