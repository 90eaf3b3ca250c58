// How one thread folds a run of a tile. Shared memory is cheap to read twice, so operators whose
// `combine` is costly have loops of their own, and use `combine` only where runs meet.
#pragma once

#include "kernels/cuda/core/decay.cuh"
#include "kernels/cuda/core/skip_nan.cuh"
#include "kernels/cuda/core/stored_extreme.cuh"
#include "kernels/cuda/core/tile.cuh"

namespace gr {

// The types of x that an operator may meet.
template <class Op, class A = typename Op::Value>
using DtypesFoldedBy = std::conditional_t<
    std::is_same_v<Op, Moments>, AllDtypes,
    std::conditional_t<
        std::is_same_v<Op, SkipNan>, skip_nan::Dtypes,
        std::conditional_t<std::is_same_v<Op, Sum<double>> || std::is_same_v<Op, LogSumExp<double>>,
                           DtypesOfF64, DtypesSummedIn<A>>>>;

// How far a loop over a run is unrolled.
template <class Run>
constexpr int kUnrolled = 4;
template <class T, int N>
constexpr int kUnrolled<FixedRun<T, N>> = N;

// Calls `use(value, i)` for each element, in order.
template <class A, class T, class Run, class Use>
__device__ __forceinline__ void each_value(const TypedRun<T, Run> &run, Use use)
{
#pragma unroll(kUnrolled <Run>)
    for (int i = 0; i < run.count; i++)
        use(convert<A>(run[i]), i);
}

// The same, but neighbouring elements are read an aligned chunk at a time. Threads whose runs begin
// at unrelated places meet in the banks of shared memory, and would otherwise do so for each
// element. The lanes of a warp all read in the same way, so that none waits for the others' way.
template <class A, class T, class Use>
__device__ __forceinline__ void each_value_by_chunks(const TypedRun<T> &run, Use use)
{
    constexpr int kWidth = kChunk / sizeof(T), kMinCount = 16;
    if (run.step != sizeof(T) || !__any_sync(__activemask(), run.count >= kMinCount))
        return each_value<A>(run, use);
    int i = -int(__cvta_generic_to_shared(run.first) % kChunk / sizeof(T));
    auto use_chunk = [&](bool is_whole) {
        auto chunk = same_bits<Pack<T, kWidth>>(uint4(*reinterpret_cast<const uint4 *>(&run[i])));
#pragma unroll
        for (int j = 0; j < kWidth; j++, i++)
            if (is_whole || unsigned(i) < unsigned(run.count))
                use(convert<A>(chunk.at[j]), i);
    };
    use_chunk(false);
#pragma unroll 2
    while (i + kWidth <= run.count)
        use_chunk(true);
    if (i < run.count)
        use_chunk(false);
}

// Reads by chunks if that is preferred and the run allows it, and otherwise element by element.
template <class A, bool kPrefersChunks, class T, class Run, class Use>
__device__ __forceinline__ void each_value_of(const TypedRun<T, Run> &run, Use use)
{
    if constexpr (kPrefersChunks && std::is_same_v<Run, StridedRun>)
        each_value_by_chunks<A>(run, use);
    else
        each_value<A>(run, use);
}

// Each fold_typed() takes at least one value, and counts positions from 0.
template <class Op, class T, class Run>
__device__ __forceinline__ typename Op::Acc fold_typed(Op, const OpParams &params,
                                                       const TypedRun<T, Run> &run)
{
    typename Op::Acc result;
    with_loop_operator<Op, T>(params, [&](auto op) {
        using Loop = decltype(op);
        typename Loop::Acc acc = Loop::identity();
        auto add = [&](auto value, int) { acc = Loop::combine(acc, Loop::lift(params, value, 0)); };
        each_value_of<typename Loop::Value, (kIsVectorised<Op> && sizeof(T) <= 4)>(run, add);
        result = recast<Op, Loop>(params, acc);
    });
    return result;
}

// Positions rise, so a strict comparison keeps the first of a tie. A NaN is never replaced.
template <class A, class T, class Run>
__device__ __forceinline__ typename ArgExtreme<A>::Acc
fold_typed(ArgExtreme<A>, const OpParams &params, const TypedRun<T, Run> &run)
{
    A best = lowest<A>();
    int position = 0;
    each_value<A>(run, [&](A value, int i) {
        value = params.orient(value);
        bool is_better = !(value <= best) & (best == best);
        best = is_better ? value : best;
        position = is_better ? i : position;
    });
    return {best, uint64_t(position)};
}

// The sums are taken about the first value. Deriving the squared deviations from them loses a few
// bits if that value is an outlier, which is harmless where the result is narrower than f64. The
// other types get a second pass, about the mean.
template <class T, class Run>
__device__ __forceinline__ Moments::Acc fold_typed(Moments, const OpParams &,
                                                   const TypedRun<T, Run> &run)
{
    auto first = convert<double>(run[0]);
    double sum = 0;
    double squares = 0;
    each_value_of<double, sizeof(T) == 2>(run, [&](double value, int) {
        sum += value - first;
        squares += (value - first) * (value - first);
    });
    double shift = sum * __drcp_rn(run.count);
    double mean = first + shift;
    if constexpr (sizeof(T) < sizeof(double) && !std::is_integral_v<T>)
        return {double(run.count), mean, squares - sum * shift};
    squares = 0;
    each_value<double>(run, [&](double value, int) { squares += (value - mean) * (value - mean); });
    return {double(run.count), mean, squares};
}

template <class A, class T, class Run>
__device__ __forceinline__ typename LogSumExp<A>::Acc fold_typed(LogSumExp<A>, const OpParams &,
                                                                 const TypedRun<T, Run> &run)
{
    A maximum = fold_typed(Extreme<A>{}, {GPUREDUCE_MAX}, run);
    A sum = 0;
    each_value_of<A, sizeof(T) == 2>(run, [&](A value, int) {
        // In so short a loop, the library's exp() is the faster for doubles (H200).
        sum += std::is_same_v<A, float> ? decay(value - maximum) : exp(value - maximum);
    });
    return {maximum, isfinite(maximum) ? sum : 1};
}

// This is not inlined, because a kernel folds runs in several places and the code is long.
template <class T, class Run>
__device__ __noinline__ SkipNan::Acc fold_typed(SkipNan, OpParams params, TypedRun<T, Run> run)
{
    return skip_nan::fold(params, [&](auto use) {
#pragma unroll 2
        for (int i = 0; i < run.count; i++)
            use(convert<double>(run[i]), i);
    });
}

// Folds a run whose elements have one of `Dtypes`. Element i has the position first + i * stride.
template <class Op, class Dtypes = DtypesFoldedBy<Op>, class Run>
__device__ __forceinline__ typename Op::Acc fold_run(const OpParams &params, gpureduce_dtype dtype,
                                                     const Run &run, uint64_t first,
                                                     unsigned stride)
{
    typename Op::Acc acc = Op::identity();
    if (run.count <= 0)
        return acc;
    with_typed<Dtypes>(dtype, run, [&](auto typed) { acc = fold_typed(Op{}, params, typed); });
    if constexpr (kTakesPositions<Op>)
        if (!std::is_same_v<Op, SkipNan> || skip_nan::chooses(params.op))
            acc.position = first + unsigned(acc.position) * stride;
    return acc;
}

// Whether fold_runs_into() can write to this output.
template <class Op>
__device__ inline bool takes_plain_results(const Output &output)
{
    return !kTakesPositions<Op> && !output.indirect;
}

// The runs that a thread folds, which are numbered first, first + step and so on below `end`. The
// result of run i is element origin + i * pitch of the output.
struct Runs {
    uint64_t origin;
    unsigned pitch, first, end, step;
};

// Calls `use(run, result)` with each TypedRun and the address of its result. Types are tested once
// for all of the runs, which halves the time of a run of a few elements.
template <class Op, class RunOf, class Use>
__device__ __forceinline__ void each_run(const Output &output, gpureduce_dtype dtype,
                                         const Runs &runs, RunOf run_of, Use use)
{
    auto each = [&](auto *element) {
        using T = std::remove_pointer_t<decltype(element)>;
        auto *result = static_cast<ResultOf<Op, T> *>(output.out.data) + runs.origin +
                       uint64_t{runs.first} * runs.pitch;
#pragma unroll 1
        for (unsigned i = runs.first; i < runs.end;
             i += runs.step, result += uint64_t{runs.step} * runs.pitch)
            use(TypedRun<T>{run_of(i)}, result);
    };
    if constexpr (!kTakesPositions<Op>)
        DtypesFoldedBy<Op>::with_pointer({nullptr, dtype, false}, each);
}

// Folds each StridedRun run_of(i) into the output.
template <class Op, class RunOf>
__device__ __forceinline__ void fold_runs_into(const Output &output, gpureduce_dtype dtype,
                                               const Runs &runs, RunOf run_of)
{
    each_run<Op>(output, dtype, runs, run_of, [&](auto run, auto *result) {
        auto acc = run.count > 0 ? fold_typed(Op{}, output.params, run) : Op::identity();
        *result = convert<std::remove_pointer_t<decltype(result)>>(
            Op::finish(output.params, acc, unsigned(run.count)));
    });
}

constexpr int kAbreast = 4;

// The same for up to kAbreast columns of each run, which are 0, `apart`, 2 * `apart` and so on
// below `width` columns from its own. They share the work of finding the run and of the loops,
// which is most of the work if runs are very short.
template <class Op, class RunOf>
__device__ __forceinline__ void fold_runs_abreast(const Output &output, gpureduce_dtype dtype,
                                                  const Runs &runs, RunOf run_of, unsigned apart,
                                                  unsigned width)
{
    using A = typename Op::Value;
    unsigned at[kAbreast]; // A column that is absent repeats the first, which saves a test.
#pragma unroll
    for (int j = 0; j < kAbreast; j++)
        at[j] = j * apart < width ? j * apart : 0;
    each_run<Op>(output, dtype, runs, run_of, [&](auto run, auto *result) {
        A acc[kAbreast];
#pragma unroll
        for (A &each : acc)
            each = Op::identity();
#pragma unroll 1
        for (int row = 0; row < run.count; row++)
#pragma unroll
            for (int j = 0; j < kAbreast; j++)
                acc[j] =
                    Op::combine(acc[j], Op::lift(output.params, convert<A>((&run[row])[at[j]]), 0));
#pragma unroll
        for (int j = 0; j < kAbreast; j++)
            result[at[j]] = convert<std::remove_pointer_t<decltype(result)>>(
                Op::finish(output.params, acc[j], unsigned(run.count)));
    });
}

} // namespace gr
