// The operators that values are folded with. Each is a struct of static functions:
//   identity  gives the accumulator of no values.
//   lift      turns one value, and its position, into an accumulator.
//   combine   joins two accumulators. It is associative and commutative.
//   finish    turns an accumulator, and the number of values in it, into the result.
//
// Those that can be scanned or accumulated also have value_of, which undoes lift. Six such structs,
// computing in float, double or int64_t, implement the public operators that read values, and a
// seventh implements every operator for a job that skips NaN.
#pragma once

#include "kernels/cuda/core/values.cuh"

#include <cmath>

namespace gr {

// Integer results wrap around. Signed overflow is undefined, so these compute in unsigned
// arithmetic.
template <class A>
__device__ inline A plus(A a, A b)
{
    if constexpr (std::is_integral_v<A>)
        return A(uint64_t(a) + uint64_t(b));
    else
        return a + b;
}

template <class A>
__device__ inline A times(A a, A b)
{
    if constexpr (std::is_integral_v<A>)
        return A(uint64_t(a) * uint64_t(b));
    else
        return a * b;
}

template <class A>
__device__ inline A lowest()
{
    if constexpr (std::is_integral_v<A>)
        return INT64_MIN;
    else
        return -INFINITY;
}

// Returns sum / count. For floats these are the steps of the compiler's own division, without its
// branch for extreme operands. A count is never extreme, an infinite sum gets a test, and a
// subnormal mean may be off by its last bit. The sums of one group then share the reciprocal.
template <class A>
__device__ inline A mean_of(A sum, uint64_t count)
{
    auto divisor = A(count);
    if constexpr (std::is_same_v<A, float>) {
        float reciprocal;
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(divisor));
        reciprocal = fmaf(fmaf(-divisor, reciprocal, 1), reciprocal, reciprocal);
        float mean = __fmul_rn(sum, reciprocal);
        return isinf(mean) ? mean : fmaf(fmaf(-divisor, mean, sum), reciprocal, mean);
    } else {
        return sum / divisor;
    }
}

// The parameters of an operator that are known only at run time.
struct OpParams {
    gpureduce_operator op;
    uint32_t ddof;
    double fill;
    bool skips_nan;

    // The conversion saturates, which turns an infinite fill into an integer's extreme.
    template <class A>
    __device__ A fill_as() const
    {
        return A(fill);
    }

    // Reverses the order of values for min and argmin, so that only maxima need code.
    template <class A>
    __device__ A orient(A value) const
    {
        bool reverse = op == GPUREDUCE_MIN || op == GPUREDUCE_ARGMIN;
        if constexpr (std::is_integral_v<A>)
            return reverse ? ~value : value;
        else
            return reverse ? -value : value;
    }
};

// Sum and mean.
template <class A>
struct Sum {
    using Value = A;
    using Acc = A;
    static __device__ Acc identity() { return 0; }
    static __device__ Acc lift(const OpParams &, A value, uint64_t) { return value; }
    static __device__ Acc combine(Acc a, Acc b) { return plus(a, b); }
    static __device__ A value_of(const OpParams &, Acc acc) { return acc; }
    static __device__ A finish(const OpParams &params, Acc acc, uint64_t count)
    {
        if constexpr (!std::is_integral_v<A>)
            if (params.op == GPUREDUCE_MEAN)
                return count ? mean_of(acc, count) : params.fill_as<A>();
        return acc;
    }
};

template <class A>
struct Product {
    using Value = A;
    using Acc = A;
    static __device__ Acc identity() { return 1; }
    static __device__ Acc lift(const OpParams &, A value, uint64_t) { return value; }
    static __device__ Acc combine(Acc a, Acc b) { return times(a, b); }
    static __device__ A value_of(const OpParams &, Acc acc) { return acc; }
    static __device__ A finish(const OpParams &, Acc acc, uint64_t) { return acc; }
};

// Min and max.
template <class A>
struct Extreme {
    using Value = A;
    using Acc = A;
    static __device__ Acc identity() { return lowest<A>(); }
    static __device__ Acc lift(const OpParams &params, A value, uint64_t)
    {
        return params.orient(value);
    }
    static __device__ Acc combine(Acc a, Acc b)
    {
#if __CUDA_ARCH__ >= 800
        if constexpr (std::is_same_v<A, float>) {
            asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        }
#endif
        return a >= b || a != a ? a : b;
    }
    static __device__ A value_of(const OpParams &params, Acc acc)
    {
        return params.orient(acc);
    }
    static __device__ A finish(const OpParams &params, Acc acc, uint64_t count)
    {
        return count ? value_of(params, acc) : params.fill_as<A>();
    }
};

// Argmin and argmax, and min and max with their positions.
template <class A>
struct ArgExtreme {
    using Value = A;
    struct Acc {
        A value;
        // UINT64_MAX stands for no position. It loses every tie, and is stored as -1.
        uint64_t position;
    };
    static __device__ Acc identity() { return {lowest<A>(), UINT64_MAX}; }
    static __device__ Acc lift(const OpParams &params, A value, uint64_t position)
    {
        return {params.orient(value), position};
    }
    static __device__ Acc combine(Acc a, Acc b)
    {
        bool a_nan = a.value != a.value;
        bool tie = a.value == b.value || (a_nan && b.value != b.value);
        bool first = tie ? a.position < b.position : a.value > b.value || a_nan;
        return {first ? a.value : b.value, first ? a.position : b.position};
    }
    static __device__ A finish(const OpParams &params, Acc acc, uint64_t count)
    {
        return Extreme<A>::finish(params, acc.value, count);
    }
};

// Var and std, by the pairwise update of Chan, Golub and LeVeque.
struct Moments {
    using Value = double;
    struct Acc {
        double count, mean, squares;
    };
    static __device__ Acc identity() { return {0, 0, 0}; }
    static __device__ Acc lift(const OpParams &, double value, uint64_t)
    {
        return {1, value, value - value}; // The difference is NaN unless the value is finite.
    }
    static __device__ Acc combine(Acc a, Acc b)
    {
        if (a.count == 0 || b.count == 0)
            return {a.count + b.count, a.mean + b.mean, a.squares + b.squares};
        double count = a.count + b.count;
        double gap = b.mean - a.mean;
        double shift = gap * (b.count / count);
        return {count, a.mean + shift, a.squares + b.squares + gap * shift * a.count};
    }
    static __device__ double finish(const OpParams &params, Acc acc, uint64_t count)
    {
        if (count <= params.ddof)
            return count ? NAN : params.fill;
        double variance = acc.squares / double(count - params.ddof);
        return params.op == GPUREDUCE_STD ? sqrt(variance) : variance;
    }
};

template <class A>
struct LogSumExp {
    using Value = A;
    struct Acc {
        A maximum, sum; // `sum` is the sum of exp(value - maximum).
    };
    static __device__ Acc identity() { return {-INFINITY, 0}; }
    static __device__ Acc lift(const OpParams &, A value, uint64_t) { return {value, 1}; }
    static __device__ Acc combine(Acc a, Acc b)
    {
        bool first = a.maximum >= b.maximum || a.maximum != a.maximum;
        A scale = a.maximum == b.maximum ? A(1) : exp(-fabs(a.maximum - b.maximum));
        return {first ? a.maximum : b.maximum,
                first ? a.sum + b.sum * scale : b.sum + a.sum * scale};
    }
    static __device__ A finish(const OpParams &, Acc acc, uint64_t)
    {
        return acc.maximum + log(acc.sum);
    }
};

// Any operator, with NaN left out. Each column then needs a count of its own, which the other
// operators should not pay for. This one chooses its arithmetic at run time and computes in f64, so
// that it adds only one variant of each kernel.
struct SkipNan {
    using Value = double;
    struct Acc {
        double value; // The total, the mean, the maximum or the chosen value.
        union {
            uint64_t position; // That of the chosen value.
            double spread;     // Moments' squares, or LogSumExp's sum.
        };
        uint64_t count : 56, op : 8; // The other members mean nothing while `count` is 0.
    };
    static __device__ Acc identity() { return {}; }
    static __device__ Acc lift(const OpParams &params, double value, uint64_t position)
    {
        Acc acc{params.orient(value), {position}, value == value, uint8_t(params.op)};
        if (has_spread(params.op))
            acc.spread = params.op == GPUREDUCE_LOGSUMEXP ? 1 : value - value;
        return acc;
    }
    static __device__ Acc combine(Acc a, Acc b)
    {
        if (a.count == 0 || b.count == 0)
            return a.count ? a : b;
        auto op = gpureduce_operator(a.op);
        if (op == GPUREDUCE_SUM || op == GPUREDUCE_MEAN) {
            a.value += b.value;
        } else if (op == GPUREDUCE_PROD) {
            a.value *= b.value;
        } else if (has_spread(op)) {
            a = with_spread_of(a, b);
        } else if (yields(a, b)) {
            a.value = b.value;
            a.position = b.position;
        }
        a.count += b.count;
        return a;
    }
    static __device__ __noinline__ double finish(OpParams params, Acc acc, uint64_t)
    {
        switch (params.op) {
        case GPUREDUCE_COUNT:
            return double(acc.count);
        case GPUREDUCE_SUM:
        case GPUREDUCE_MEAN:
            return Sum<double>::finish(params, acc.count ? acc.value : 0, acc.count);
        case GPUREDUCE_PROD:
            return acc.count ? acc.value : 1;
        case GPUREDUCE_VAR:
        case GPUREDUCE_STD:
            return Moments::finish(params, moments_in(acc), acc.count);
        case GPUREDUCE_LOGSUMEXP:
            return acc.count ? acc.value + log(acc.spread) : -INFINITY;
        default:
            return Extreme<double>::finish(params, acc.value, acc.count);
        }
    }

private:
    static __device__ bool has_spread(gpureduce_operator op)
    {
        return op == GPUREDUCE_VAR || op == GPUREDUCE_STD || op == GPUREDUCE_LOGSUMEXP;
    }
    static __device__ Moments::Acc moments_in(Acc acc)
    {
        return {double(acc.count), acc.value, acc.spread};
    }
    // Returns `a` with the value and the spread of both.
    static __device__ __noinline__ Acc with_spread_of(Acc a, Acc b)
    {
        if (a.op == GPUREDUCE_LOGSUMEXP) {
            auto both = LogSumExp<double>::combine({a.value, a.spread}, {b.value, b.spread});
            a.value = both.maximum;
            a.spread = both.sum;
        } else {
            auto both = Moments::combine(moments_in(a), moments_in(b));
            a.value = both.mean;
            a.spread = both.squares;
        }
        return a;
    }
    // Whether an operator that chooses one value prefers that of `b`.
    static __device__ bool yields(Acc a, Acc b)
    {
        if (a.op == GPUREDUCE_LAST)
            return b.position > a.position;
        return a.op == GPUREDUCE_FIRST || a.value == b.value ? b.position < a.position
                                                             : b.value > a.value;
    }
};

// Whether an operator's lift() looks at the position.
template <class Op>
constexpr bool kTakesPositions =
    std::is_same_v<Op, ArgExtreme<typename Op::Value>> || std::is_same_v<Op, SkipNan>;

// The position of an accumulator's chosen value, or -1 if it has none.
template <class Acc>
__device__ inline int64_t position_in(const Acc &acc)
{
    if constexpr (std::is_same_v<Acc, SkipNan::Acc>)
        return acc.count ? int64_t(acc.position) : -1;
    else
        return int64_t(acc.position);
}

// Whether an operator is common enough to get kernels with vector loads.
template <class Op, class A = typename Op::Value>
constexpr bool kIsVectorised = std::is_same_v<Op, Sum<A>> || std::is_same_v<Op, Extreme<A>>;

// The stored type of the result, for an x of stored type T.
template <class Op, class T, class A = typename Op::Value>
using ResultOf = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<Op, Extreme<A>>, A, T>;

// Returns weight * value. The min or max of i32 values is an i32, so there the product wraps at 32
// bits. A product of narrow floats is an f32, whatever type it is then folded in.
template <class Op, class A = typename Op::Value>
__device__ inline A apply_weight(A weight, A value, gpureduce_dtype dtype)
{
    if constexpr (std::is_same_v<Op, Extreme<int64_t>> || std::is_same_v<Op, ArgExtreme<int64_t>>)
        if (dtype == GPUREDUCE_I32)
            return int32_t(times(weight, value));
    if constexpr (std::is_same_v<Op, SkipNan>)
        if (dtype != GPUREDUCE_F64)
            return float(weight * value);
    return times(weight, value);
}

// Where a kernel puts the result of each group.
struct Output {
    OpParams params;
    Values out;         // This is absent for argmin and argmax.
    int64_t *positions; // This is used if `has_positions` is set.
    void *accumulators; // If `indirect` is set, this takes the accumulators in place of `out`.
    bool has_positions, indirect;
    bool packed; // `out` is aligned for the kernel's vector stores.
    // If set, `accumulators` has a row for each entry and not for each group, which is smaller when
    // most groups are empty. A group that is not empty uses the row of its first place.
    bool by_place;

    // Puts V elements of a group that has `count` entries. Element j goes to at(j), if has(j).
    // Unless `has` is given, they must be neighbours.
    template <class Op, int V, class At, class Has = Always>
    __device__ __forceinline__ void put_each(At at, const typename Op::Acc (&acc)[V],
                                             uint64_t count, Has has = {}) const
    {
        using A = typename Op::Value;
        if (indirect) {
#pragma unroll
            for (int j = 0; j < V; j++)
                if (has(j))
                    static_cast<typename Op::Acc *>(accumulators)[at(j)] = acc[j];
            return;
        }
        if constexpr (kTakesPositions<Op>) {
#pragma unroll
            for (int j = 0; j < V; j++)
                if (has(j) && (!std::is_same_v<Op, SkipNan> || has_positions))
                    positions[at(j)] = position_in(acc[j]);
            if (!out)
                return;
        }
        A results[1][V];
#pragma unroll
        for (int j = 0; j < V; j++)
            results[0][j] = Op::finish(params, acc[j], count);
        store(
            out, packed && std::is_same_v<Has, Always>, [=](int, int j) { return at(j); },
            [=](int, int j) { return has(j); }, results);
    }

    // The same for neighbours that start at element `at`.
    template <class Op, int V>
    __device__ __forceinline__ void put(uint64_t at, const typename Op::Acc (&acc)[V],
                                        uint64_t count) const
    {
        put_each<Op>([=](int j) { return at + j; }, acc, count);
    }

    template <class Op>
    __device__ __forceinline__ void put_one(uint64_t at, typename Op::Acc acc, uint64_t count) const
    {
        typename Op::Acc one[1] = {acc};
        put<Op>(at, one, count);
    }

    // Whether the results depend on which entry each value came from.
    bool needs_entries() const
    {
        return has_positions || params.op == GPUREDUCE_FIRST || params.op == GPUREDUCE_LAST;
    }

    // The cost of putting so many results, in the units of gr_cuda_launch::cost.
    uint64_t cost(uint64_t results) const
    {
        return out.cost(results) + (has_positions ? sizeof(int64_t) * results : 0);
    }
};

inline bool is_summed_in_f32(gpureduce_dtype dtype)
{
    return gr_dtype_arithmetic(dtype) == GPUREDUCE_F32;
}

// Calls `use` with a value of the type in which `dtype` is summed.
template <class Use>
void with_arithmetic(gpureduce_dtype dtype, Use use)
{
    if (gr_dtype_is_integer(dtype))
        use(int64_t{});
    else if (gr_dtype_arithmetic(dtype) == GPUREDUCE_F64)
        use(double{});
    else
        use(float{});
}

// Calls `use` with the operator for sum, prod, min or max.
template <class Use>
void with_running_operator(gpureduce_operator op, gpureduce_dtype dtype, Use use)
{
    with_arithmetic(dtype, [&](auto zero) {
        using A = decltype(zero);
        if (op == GPUREDUCE_PROD)
            use(Product<A>{});
        else if (op == GPUREDUCE_MIN || op == GPUREDUCE_MAX)
            use(Extreme<A>{});
        else
            use(Sum<A>{});
    });
}

// Calls `use` with the operator that folds values of `dtype` into `output`.
template <class Use>
void with_operator(const Output &output, gpureduce_dtype dtype, Use use)
{
    gpureduce_operator op = output.params.op;
    gpureduce_dtype real = gr_result_dtype(GPUREDUCE_MEAN, dtype);
    if (output.params.skips_nan)
        use(SkipNan{});
    else if (op == GPUREDUCE_VAR || op == GPUREDUCE_STD)
        use(Moments{});
    else if (op == GPUREDUCE_LOGSUMEXP && real == GPUREDUCE_F64)
        use(LogSumExp<double>{});
    else if (op == GPUREDUCE_LOGSUMEXP)
        use(LogSumExp<float>{});
    else if (output.has_positions)
        with_arithmetic(dtype, [&](auto zero) { use(ArgExtreme<decltype(zero)>{}); });
    else
        with_running_operator(op, op == GPUREDUCE_MEAN ? real : dtype, use);
}

// The same, but only if that operator is a vectorised one. Returns whether it is.
template <class Use>
bool with_vectorised_operator(const Output &output, gpureduce_dtype dtype, Use use)
{
    bool is_vectorised = false;
    with_operator(output, dtype, [&](auto op) {
        if constexpr (kIsVectorised<decltype(op)>) {
            use(op);
            is_vectorised = true;
        }
    });
    return is_vectorised;
}

} // namespace gr
