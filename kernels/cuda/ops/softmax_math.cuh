// The arithmetic that the kernels of `softmax` share.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/core/decay.cuh"

#include <cmath>
#include <limits>

namespace gr {

constexpr unsigned kMaxSoftmaxTeam = 512;

// A sum of exponentials is 0 or lies between 1 and their number, where this is good to 2 ulp.
template <class A>
__device__ inline A reciprocal(A sum)
{
    if constexpr (std::is_same_v<A, float>)
        return __fdividef(1, sum);
    else
        return 1 / sum;
}

// The larger of two values, or the first if the second is NaN. fmax() is slower for doubles.
template <class A>
__device__ inline A larger(A a, A b)
{
    if constexpr (std::is_same_v<A, float>)
        return fmaxf(a, b);
    else
        return b > a ? b : a;
}

// The maximum of some values, and the sum of exp(value - maximum). The maximum starts as the lowest
// finite number, so a value of -inf adds 0. A NaN or +inf makes the sum NaN, and if every value is
// -inf the sum is 0. Each of those gives NaN results with no test.
template <class A>
struct ExpSum {
    static constexpr A kLowest = std::numeric_limits<A>::lowest();
    A maximum = kLowest, sum = 0;

    __device__ void raise_to(A higher)
    {
        sum *= decay(maximum - higher);
        maximum = higher;
    }
};

// What a job's flags ask of its results.
struct SoftmaxForm {
    bool is_log, zeroes_masked;
};

inline SoftmaxForm softmax_form(const Job &job)
{
    return {job.has(GPUREDUCE_LOG), job.has(GPUREDUCE_ZERO_MASKED)};
}

// Turns the values of a group into its results.
template <class A>
struct Normaliser {
    A maximum;
    A divisor; // The logarithm of the sum if `is_log` is set, and otherwise its reciprocal.
    bool is_log;

    // Every value of a masked group is -inf, so any finite divisor gives it zeros, or -inf.
    __device__ Normaliser(ExpSum<A> total, SoftmaxForm form)
        : maximum(total.maximum), is_log(form.is_log)
    {
        A sum = form.zeroes_masked && total.sum == 0 ? 1 : total.sum;
        divisor = is_log ? log(sum) : reciprocal(sum);
    }

    __device__ A logarithm(A value) const { return value - maximum - divisor; }
    __device__ A share(A value) const { return decay(value - maximum) * divisor; }
    __device__ A operator()(A value) const { return is_log ? logarithm(value) : share(value); }

    // Calls `use` with a function like the one above that has no test to make.
    template <class Use>
    __device__ __forceinline__ void with_function(Use use) const
    {
        if (is_log)
            use([&](A value) { return logarithm(value); });
        else
            use([&](A value) { return share(value); });
    }
};

// Replaces the first `length` values, which are a whole group, with their results.
template <class A, int N>
__device__ __forceinline__ void normalise_held(A (&values)[N][1], int length, SoftmaxForm form)
{
    ExpSum<A> total;
    A powers[N] = {};
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < length)
            total.maximum = larger(total.maximum, values[i][0]);
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < length)
            total.sum += powers[i] = decay(values[i][0] - total.maximum);
    Normaliser<A> normaliser(total, form);
#pragma unroll
    for (int i = 0; i < N; i++)
        values[i][0] =
            form.is_log ? normaliser.logarithm(values[i][0]) : powers[i] * normaliser.divisor;
}

// Returns the combination of `value` over a team, in all of its threads. The whole warp calls this,
// and the whole block if a team is larger than a warp. `shared` has one element for each warp.
template <class A, class Combine>
__device__ __forceinline__ A across_team(A value, unsigned team, A *shared, Combine combine)
{
    auto across_lanes = [&](unsigned lanes) {
        for (unsigned step = lanes / 2; step; step /= 2)
            value = combine(value, __shfl_xor_sync(kAllLanes, value, int(step)));
    };
    across_lanes(min(team, kWarp));
    if (team <= kWarp)
        return value;
    if (lane_number() == 0)
        shared[threadIdx.x / kWarp] = value;
    __syncthreads();
    unsigned warps = team / kWarp;
    value = shared[(threadIdx.x / kWarp & ~(warps - 1)) + (lane_number() & (warps - 1))];
    across_lanes(warps);
    return value;
}

// A barrier lies between any two calls of one of these, provided that they alternate.
template <class A>
__device__ __forceinline__ A team_maximum(A own, unsigned team)
{
    __shared__ A maxima[kMaxSoftmaxTeam / kWarp];
    return across_team(own, team, maxima, [](A a, A b) { return larger(a, b); });
}

template <class A>
__device__ __forceinline__ A team_sum(A own, unsigned team)
{
    __shared__ A sums[kMaxSoftmaxTeam / kWarp];
    return across_team(own, team, sums, [](A a, A b) { return a + b; });
}

} // namespace gr
