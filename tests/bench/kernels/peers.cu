/* The peers that need nvcc: CUB, with the 32-bit sizes and counters that suit it best, and the
 * plain offsets kernel. As in CUB, a call without `scratch` only sets `*bytes`. */
#include "tests/bench/kernels/bench.cuh"

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>

namespace {

constexpr int offsets_threads = 128;

/* The first output is i32 with stride 1, the others i64. Each has a leading zero. */
struct Offsets {
    int32_t *first;
    int64_t *rest[3];
    int64_t strides[3];
};

template <int wide_outputs>
__global__ void plain_offsets(const int32_t *splits, int count, Offsets out)
{
    __shared__ int32_t sums[offsets_threads];
    int i = threadIdx.x;
    int32_t sum = i > 0 && i <= count ? splits[i - 1] : 0;
    for (int step = 1; step < offsets_threads; step *= 2) {
        sums[i] = sum;
        __syncthreads();
        sum += i >= step ? sums[i - step] : 0;
        __syncthreads();
    }
    if (i > count)
        return;
    out.first[i] = sum;
    if constexpr (wide_outputs > 0)
        for (int k = 0; k < wide_outputs; k++)
            out.rest[k][i] = sum * out.strides[k];
}

__global__ void nothing() {}

} // namespace

BENCH_API bench_cub_sum(void *scratch, size_t *bytes, const float *x, float *out, uint64_t count)
{
    return cub::DeviceReduce::Sum(scratch, *bytes, x, out, static_cast<int>(count),
                                  gr_bench_stream);
}

BENCH_API bench_cub_scan(void *scratch, size_t *bytes, const float *x, float *out, uint64_t count)
{
    return cub::DeviceScan::InclusiveSum(scratch, *bytes, x, out, static_cast<int>(count),
                                         gr_bench_stream);
}

BENCH_API bench_cub_segments(void *scratch, size_t *bytes, const float *x, float *out,
                             uint64_t segments, const int32_t *offsets)
{
    return cub::DeviceSegmentedReduce::Sum(scratch, *bytes, x, out, static_cast<int>(segments),
                                           offsets, offsets + 1, gr_bench_stream);
}

BENCH_API bench_cub_histogram(void *scratch, size_t *bytes, const float *x, int32_t *out,
                              uint64_t count, uint64_t bins)
{
    return cub::DeviceHistogram::HistogramEven(scratch, *bytes, x, out, static_cast<int>(bins) + 1,
                                               -1.0f, 1.0f, static_cast<int>(count),
                                               gr_bench_stream);
}

/* Not a peer: it makes the sorted indices. */
BENCH_API bench_cub_sort(void *scratch, size_t *bytes, const int32_t *keys, int32_t *out,
                         uint64_t count)
{
    return cub::DeviceRadixSort::SortKeys(scratch, *bytes, keys, out, static_cast<int>(count), 0,
                                          32, gr_bench_stream);
}

/* One output or four. */
BENCH_API bench_plain_offsets(const int32_t *splits, uint64_t count, uint64_t outputs,
                              void *const *arrays, const int64_t *strides)
{
    Offsets out = {static_cast<int32_t *>(arrays[0]), {}, {}};
    if (count >= offsets_threads || (outputs != 1 && outputs != 4))
        return cudaErrorInvalidValue;
    for (uint64_t k = 1; k < outputs; k++) {
        out.rest[k - 1] = static_cast<int64_t *>(arrays[k]);
        out.strides[k - 1] = strides[k];
    }
    auto kernel = outputs == 1 ? plain_offsets<0> : plain_offsets<3>;
    kernel<<<1, offsets_threads, 0, gr_bench_stream>>>(splits, static_cast<int>(count), out);
    return cudaGetLastError();
}

BENCH_API bench_empty_kernel()
{
    nothing<<<1, 32, 0, gr_bench_stream>>>();
    return cudaGetLastError();
}
