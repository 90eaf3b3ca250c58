// Sorting keys whose number is known only on the device.
#pragma once

#include "kernels/cuda/keys/distinct.cuh"

namespace gr {

struct KeySort {
    KeyColumns keys;
    bool is_unsigned[GPUREDUCE_MAX_KEYS];
    const uint32_t *count; // The number of rows to sort, which is at most `room`.
    uint32_t room;
    uint32_t *order; // This receives the rows in the order of their keys, first column first.
    uint32_t *ranks; // If not null, this receives each row's place in `order`.
};

void sort_keys(Builder &builder, const KeySort &sort);

} // namespace gr
