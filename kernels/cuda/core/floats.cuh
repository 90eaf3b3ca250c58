// For kernels that are compiled for each stored type of float.
#pragma once

#include "kernels/cuda/core/values.cuh"

namespace gr {

// The type in which values of the stored type T are computed.
template <class T>
using ArithmeticOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Calls `use` with a value of the stored type.
template <class Use>
void with_element(gpureduce_dtype dtype, Use use)
{
    if (dtype == GPUREDUCE_F64)
        use(double{});
    else if (dtype == GPUREDUCE_F32)
        use(float{});
    else if (dtype == GPUREDUCE_F16)
        use(__half{});
    else
        use(__nv_bfloat16{});
}

} // namespace gr
