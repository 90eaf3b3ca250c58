/* Doubles the step until it passes the value, and then bisects the last step. */
#include "kernels/cpu/group/search.h"

uint64_t gr_lower_bound(const uint64_t *sorted, gr_range range, uint64_t value)
{
    uint64_t low = range.begin;
    uint64_t high = low;
    for (uint64_t step = 1; high < range.end && sorted[high] < value; step *= 2) {
        low = high + 1;
        high = gr_min(high + step, range.end);
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (sorted[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
