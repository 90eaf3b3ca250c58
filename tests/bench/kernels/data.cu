/* Seeded inputs, plain f64 references and the comparison, all on the device: the arrays are too
 * large to check on the host in the time that a benchmark may take. Values lie in [-1, 1). */
#include "tests/bench/kernels/bench.cuh"

#include <cuda_bf16.h>
#include <math_constants.h>

// NOLINTBEGIN(bugprone-macro-parentheses): `i` is a name to declare
#define EACH(i, count)                                                                             \
    for (uint64_t i = blockIdx.x * uint64_t{blockDim.x} + threadIdx.x; i < (count);                \
         i += uint64_t{gridDim.x} * blockDim.x)
// NOLINTEND(bugprone-macro-parentheses)

namespace {

using Word = unsigned long long;

constexpr uint64_t run_entries = 64;
constexpr uint64_t scan_chunk = 16384;
/* Added to a value, this makes it positive, and positive doubles are ordered as their bits are. */
constexpr double max_bias = 2;

struct Values {
    void *data;
    uint64_t dtype;

    __device__ double operator[](uint64_t i) const
    {
        switch (dtype) {
        case GPUREDUCE_BF16:
            return __bfloat162float(static_cast<__nv_bfloat16 *>(data)[i]);
        case GPUREDUCE_I32:
            return static_cast<int32_t *>(data)[i];
        case GPUREDUCE_I64:
            return static_cast<double>(static_cast<int64_t *>(data)[i]);
        default:
            return static_cast<float *>(data)[i];
        }
    }
};

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), uint64_t work, Arguments... arguments)
{
    uint64_t blocks = work / 256 + 1;
    const unsigned grid = blocks < 8192 ? blocks : 8192;
    kernel<<<grid, 256, 0, gr_bench_stream>>>(arguments...);
    return cudaGetLastError();
}

/* Output i of SplitMix64. */
__device__ uint64_t random_bits(uint64_t seed, uint64_t i)
{
    uint64_t z = ((seed << 40) + i + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

__global__ void draw_values(Values x, uint64_t count, uint64_t seed)
{
    EACH(i, count)
    {
        float value = static_cast<float>(random_bits(seed, i) >> 40) * 0x1p-23f - 1;
        if (x.dtype == GPUREDUCE_BF16)
            static_cast<__nv_bfloat16 *>(x.data)[i] = __float2bfloat16(value);
        else
            static_cast<float *>(x.data)[i] = value;
    }
}

__global__ void draw_index(int32_t *index, uint64_t count, double rows, bool skewed, uint64_t seed)
{
    EACH(i, count)
    {
        double u = static_cast<double>(random_bits(seed, i) >> 11) * 0x1p-53;
        double row = skewed ? floor(pow(rows, u)) - 1 : floor(u * rows);
        index[i] = static_cast<int32_t>(fmax(0.0, fmin(row, rows - 1)));
    }
}

__global__ void repeat_index(int32_t *index, uint64_t count, int32_t row)
{
    EACH(i, count)
    index[i] = row;
}

struct Fold {
    Values x;
    const int32_t *index, *gather; /* without an index there is one group */
    uint64_t entries, cols;
    bool max;
    double *out, *counts;
};

/* A thread folds one column of a few entries, and goes to memory when the group changes. */
__global__ void fold_runs(Fold f, uint64_t work)
{
    EACH(item, work)
    {
        uint64_t col = item % f.cols;
        uint64_t first = item / f.cols * run_entries;
        uint64_t end = min(first + run_entries, f.entries);
        double folded = 0;
        double count = 0;
        for (uint64_t e = first; e < end; e++) {
            uint64_t group = f.index ? f.index[e] : 0;
            double value = f.x[(f.gather ? f.gather[e] : e) * f.cols + col];
            folded = f.max ? fmax(folded, value + max_bias) : folded + value;
            count++;
            if (e + 1 < end && (!f.index || f.index[e + 1] == f.index[e]))
                continue;
            double *out = &f.out[group * f.cols + col];
            if (f.max)
                atomicMax(reinterpret_cast<Word *>(out), Word(__double_as_longlong(folded)));
            else
                atomicAdd(out, folded);
            if (col == 0)
                atomicAdd(&f.counts[group], count);
            folded = count = 0;
        }
    }
}

__global__ void remove_bias(double *out, uint64_t count)
{
    EACH(i, count)
    out[i] = out[i] == 0 ? -CUDART_INF : out[i] - max_bias;
}

__global__ void sum_chunks(const float *x, uint64_t count, uint64_t chunks, double *totals)
{
    EACH(chunk, chunks)
    {
        double sum = 0;
        for (uint64_t i = chunk * scan_chunk; i < min((chunk + 1) * scan_chunk, count); i++)
            sum += x[i];
        totals[chunk] = sum;
    }
}

__global__ void scan_chunks(const float *x, uint64_t count, uint64_t chunks, const double *totals,
                            double *out)
{
    EACH(chunk, chunks)
    {
        double sum = 0;
        for (uint64_t before = 0; before < chunk; before++)
            sum += totals[before];
        for (uint64_t i = chunk * scan_chunk; i < min((chunk + 1) * scan_chunk, count); i++)
            out[i] = sum += x[i];
    }
}

__global__ void count_bins(const float *x, uint64_t count, double bins, double *out)
{
    EACH(i, count)
    atomicAdd(&out[static_cast<int>((x[i] + 1.0) / 2 * bins)], 1.0);
}

struct Tolerance {
    double per_entry, per_root, relative;
};

/* `verdict` counts the wrong elements, then holds the complement of the first one's position. */
__global__ void compare(Values got, const double *wanted, uint64_t count, uint64_t cols,
                        const double *counts, Tolerance tolerance, Word *verdict)
{
    Word wrong = 0;
    Word first = 0;
    EACH(i, count)
    {
        double value = got[i];
        if (value == wanted[i])
            continue;
        double n = counts ? counts[i / cols] : static_cast<double>(i + 1);
        double allowed = tolerance.per_entry * n + tolerance.per_root * sqrt(n) +
                         tolerance.relative * fabs(wanted[i]);
        if (!(fabs(value - wanted[i]) <= allowed) && wrong++ == 0)
            first = i;
    }
    if (wrong) {
        atomicAdd(&verdict[0], wrong);
        atomicMax(&verdict[1], ~first);
    }
}

} // namespace

BENCH_API bench_draw_values(void *x, uint64_t dtype, uint64_t count, uint64_t seed)
{
    return launch(draw_values, count, Values{x, dtype}, count, seed);
}

BENCH_API bench_draw_index(int32_t *index, uint64_t count, uint64_t rows, uint64_t skewed,
                           uint64_t seed)
{
    return launch(draw_index, count, index, count, static_cast<double>(rows), skewed != 0, seed);
}

BENCH_API bench_repeat_index(int32_t *index, uint64_t count, uint64_t row)
{
    return launch(repeat_index, count, index, count, static_cast<int32_t>(row));
}

/* The sum or maximum of each group, and its number of entries. An empty maximum is -inf. */
BENCH_API bench_fold(void *x, uint64_t dtype, const int32_t *index, const int32_t *gather,
                     uint64_t entries, uint64_t cols, uint64_t rows, uint64_t max, double *out,
                     double *counts)
{
    Fold fold = {{x, dtype}, index, gather, entries, cols, max != 0, out, counts};
    uint64_t work = (entries + run_entries - 1) / run_entries * cols;
    BENCH_TRY(cudaMemsetAsync(out, 0, rows * cols * sizeof *out, gr_bench_stream));
    BENCH_TRY(cudaMemsetAsync(counts, 0, rows * sizeof *counts, gr_bench_stream));
    BENCH_TRY(launch(fold_runs, work, fold, work));
    return max ? launch(remove_bias, rows * cols, out, rows * cols) : cudaSuccess;
}

/* `totals` is room for one value in 16,384, rounded up. */
BENCH_API bench_scan(const float *x, uint64_t count, double *totals, double *out)
{
    uint64_t chunks = (count + scan_chunk - 1) / scan_chunk;
    BENCH_TRY(launch(sum_chunks, chunks, x, count, chunks, totals));
    return launch(scan_chunks, chunks, x, count, chunks, totals, out);
}

BENCH_API bench_histogram(const float *x, uint64_t count, uint64_t bins, double *out)
{
    BENCH_TRY(cudaMemsetAsync(out, 0, bins * sizeof *out, gr_bench_stream));
    return launch(count_bins, count, x, count, static_cast<double>(bins), out);
}

/* Without `counts`, element i is taken to be the sum of i + 1 values. */
BENCH_API bench_compare(void *got, uint64_t dtype, const double *wanted, uint64_t count,
                        uint64_t cols, const double *counts, const double *tolerance, Word *verdict)
{
    BENCH_TRY(cudaMemsetAsync(verdict, 0, 2 * sizeof *verdict, gr_bench_stream));
    return launch(compare, count, Values{got, dtype}, wanted, count, cols, counts,
                  Tolerance{tolerance[0], tolerance[1], tolerance[2]}, verdict);
}
