// Folding a few values at once with SkipNan. Its combine() chooses the arithmetic anew for each
// pair, where the functions here choose once and then run a plain loop.
//
// Each takes a function `each`, which calls use(value, position) for all of the values, and which
// may be called more than once. Positions are below 2^31, and come in any order.
#pragma once

#include "kernels/cuda/core/operators.cuh"

namespace gr::skip_nan {

using Acc = SkipNan::Acc;
using Dtypes = DtypeSet<GPUREDUCE_F64, GPUREDUCE_F32, GPUREDUCE_F16, GPUREDUCE_BF16>;

// Whether an operator's result is one of the values, and so has a position.
__device__ inline bool chooses(gpureduce_operator op)
{
    return (op >= GPUREDUCE_MIN && op <= GPUREDUCE_ARGMAX) || op == GPUREDUCE_FIRST ||
           op == GPUREDUCE_LAST;
}

template <class Op, class Each>
__device__ __forceinline__ Acc total(Each each)
{
    double result = Op::identity();
    unsigned count = 0;
    each([&](double value, uint32_t) {
        result = value == value ? Op::combine(result, value) : result;
        count += value == value;
    });
    return {result, {}, count};
}

// For first and last all values tie, so that their positions decide.
template <class Each>
__device__ __forceinline__ Acc choice(const OpParams &params, Each each)
{
    bool compares = params.op != GPUREDUCE_FIRST && params.op != GPUREDUCE_LAST;
    uint32_t reversal = params.op == GPUREDUCE_LAST ? INT32_MAX : 0;
    double sign = params.orient(1.0);
    double best = -INFINITY;
    uint32_t best_rank = UINT32_MAX;
    unsigned count = 0;
    each([&](double value, uint32_t position) {
        value *= sign;
        uint32_t rank = position ^ reversal;
        bool is_earlier = (value == value) & (rank < best_rank);
        bool wins = compares ? (value > best) | ((value == best) & is_earlier) : is_earlier;
        best = wins ? value : best;
        best_rank = wins ? rank : best_rank;
        count += value == value;
    });
    return {best, {best_rank ^ reversal}, count};
}

// The mean is found about the first number, which makes it exact if all are equal.
template <class Each>
__device__ __forceinline__ Acc moments(Each each)
{
    double origin = 0;
    double sum = 0;
    unsigned count = 0;
    each([&](double value, uint32_t) {
        origin = count ? origin : value;
        sum += value == value ? value - origin : 0;
        count += value == value;
    });
    double mean = origin + sum * __drcp_rn(count);
    double squares = 0;
    each([&](double value, uint32_t) {
        double deviation = value == value ? value - mean : 0;
        squares += deviation * deviation;
    });
    Acc acc{mean, {}, count};
    acc.spread = squares;
    return acc;
}

template <class Each>
__device__ __forceinline__ Acc exponentials(Each each)
{
    Acc acc = total<Extreme<double>>(each);
    double sum = 0;
    each([&](double value, uint32_t) { sum += value == value ? exp(value - acc.value) : 0; });
    acc.spread = isfinite(acc.value) ? sum : 1;
    return acc;
}

template <class Each>
__device__ __forceinline__ Acc fold(const OpParams &params, Each each)
{
    gpureduce_operator op = params.op;
    Acc acc;
    if (chooses(op))
        acc = choice(params, each);
    else if (op == GPUREDUCE_PROD)
        acc = total<Product<double>>(each);
    else if (op == GPUREDUCE_VAR || op == GPUREDUCE_STD)
        acc = moments(each);
    else if (op == GPUREDUCE_LOGSUMEXP)
        acc = exponentials(each);
    else
        acc = total<Sum<double>>(each);
    acc.op = op;
    return acc;
}

} // namespace gr::skip_nan
