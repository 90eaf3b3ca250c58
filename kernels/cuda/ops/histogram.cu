// `histogram` and `bincount`. If the counts fit in shared memory, each block counts into its own
// copy there, and adds that to the output at its end. If a few times that many do, several blocks
// read the same samples, which the L2 cache serves, and each counts one window of the bins. A job
// with more bins, or with weights, runs as a scatter sum by bin number.
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/scatter/scatter.cuh"
#include "kernels/cuda/segment/output.cuh"
#include "proto/job/histogram_edges.h"

#include <limits>

namespace gr {
namespace {

// An SM runs this many threads, as small blocks if there are few bins and otherwise as one.
constexpr unsigned kThreadsPerSm = 1024, kFewThreads = 256;
constexpr int kBatch = 4;

__device__ __noinline__ int32_t find_bin_exactly(gr_bins bins, double value)
{
    return gr_bins_find(&bins, value);
}

// The bins of a histogram. It estimates a sample's bin in the sample's own precision, and compares
// the sample with an exact edge only if it is near one.
template <class A>
struct EqualBins {
    using Value = A;
    gr_bins bins;
    A lo, scale;
    A safe; // An estimate this close to the middle of a bin is certain to be right.

    explicit EqualBins(const gr_bins &exact)
        : bins(exact), lo(A(exact.lo)), scale(A(1 / exact.step))
    {
        // Rounding the edges, `lo`, `scale` and the two operations of find() moves an estimate by
        // less than `error`.
        double reach = max(fabs(bins.lo), fabs(bins.hi));
        double error = 4 * std::numeric_limits<A>::epsilon() * (bins.count + reach / bins.step);
        bool in_range = std::isnormal(scale) && std::isnormal(A(bins.step)) &&
                        reach < std::numeric_limits<A>::max() / 4;
        safe = in_range ? A(0.5 - error) : -1;
    }

    // Returns the sample's bin, or a number beyond the last bin if it falls in none.
    __device__ uint32_t find(A value, uint64_t, FirstBadIndex &) const
    {
        A centred = fma(value - lo, scale, A(-0.5));
        A nearest;
        uint32_t bin;
        if constexpr (std::is_same_v<A, float>) {
            // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
            constexpr float kShift = 0x1.8p23F;
            nearest = centred + kShift;
            bin = __float_as_uint(nearest) - __float_as_uint(kShift);
            nearest -= kShift;
        } else {
            nearest = rint(centred);
            bin = uint32_t(int32_t(nearest));
        }
        A off_centre = centred - nearest;
        if (fabs(off_centre) < safe)
            return bin;
        uint32_t edge = bin + (off_centre > 0);
        if (safe > A(0.25) && fabs(off_centre) <= A(0.5) && edge - 1 < uint32_t(bins.count - 1))
            return edge - (value < A(gr_bins_edge(&bins, int32_t(edge))));
        return find_bin_exactly(bins, value);
    }
};

// The bins of a bincount, in which each sample is its own bin number.
struct NumberedBins {
    using Value = int64_t;
    uint64_t count;

    __device__ uint32_t find(int64_t value, uint64_t position, FirstBadIndex &bad_index) const
    {
        return bad_index.check(value, count, position) ? uint32_t(value) : UINT32_MAX;
    }
};

template <class Bins>
struct CountArgs {
    Bins bins;
    Values x;
    uint64_t samples, chunk;
    uint32_t bin_count, bin_fault;
    uint32_t windows, window_bins;
    unsigned long long *counts;
    int32_t *labels;
    bool packed;
};

template <class Bins>
constexpr int kWidth = 16 / sizeof(typename Bins::Value);

// Calls `use` with the position and the bin of each sample in a chunk.
template <unsigned kThreads, class Bins, class Use>
__device__ __forceinline__ void each_sample(const LaunchContext &context,
                                            const CountArgs<Bins> &args, uint32_t chunk, Use use)
{
    constexpr int V = kWidth<Bins>;
    constexpr unsigned kTile = kThreads * kBatch * V;
    FirstBadIndex bad_index;
    uint64_t begin = chunk * args.chunk;
    for (uint64_t end = min(args.samples, begin + args.chunk); begin < end; begin += kTile) {
        unsigned left = unsigned(min<uint64_t>(end - begin, kTile));
        auto within = [](int u, int j) { return (u * kThreads + threadIdx.x) * V + j; };
        auto at = [&](int u, int j) { return begin + within(u, j); };
        auto has = [&](int u, int j) { return within(u, j) < left; };
        typename Bins::Value v[kBatch][V];
        load(args.x, args.packed && left % V == 0, at, has, v);
        auto use_all = [&](auto wanted) {
#pragma unroll
            for (int i = 0; i < kBatch * V; i++)
                if (wanted(i / V, i % V))
                    use(at(i / V, i % V),
                        args.bins.find(v[i / V][i % V], at(i / V, i % V), bad_index));
        };
        if (left == kTile)
            use_all([](int, int) { return true; });
        else
            use_all(has);
    }
    bad_index.report_as(context, args.bin_fault, args.bin_count);
}

template <class Bins, unsigned kThreads>
__global__ void __launch_bounds__(kThreads, kThreadsPerSm / kThreads)
    count_kernel(LaunchContext context, CountArgs<Bins> args)
{
    extern __shared__ uint32_t counts[]; // One extra count takes the samples outside the window.
    uint32_t windows = kThreads == kFewThreads ? 1 : args.windows;
    uint32_t first = block_number(context) % windows * args.window_bins;
    uint32_t bins = min(args.window_bins, args.bin_count - first);
    for (unsigned bin = threadIdx.x; bin <= bins; bin += kThreads)
        counts[bin] = 0;
    if (!begin_kernel(context, args))
        return;
    __syncthreads();
    each_sample<kThreads>(
        context, args, block_number(context) / windows,
        [&](uint64_t, uint32_t bin) { atomicAdd(&counts[min(bin - first, bins)], 1); });
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < bins; bin += kThreads)
        if (counts[bin])
            atomicAdd(&args.counts[first + bin], counts[bin]);
}

// Writes each sample's bin number, to be the index of a scatter.
template <class Bins>
__global__ void __launch_bounds__(kFewThreads)
    label_kernel(LaunchContext context, CountArgs<Bins> args)
{
    if (begin_kernel(context, args))
        each_sample<kFewThreads>(
            context, args, block_number(context),
            [&](uint64_t at, uint32_t bin) { args.labels[at] = int32_t(bin); });
}

uint32_t windows_for(const gr_cuda_card &card, uint64_t bins)
{
    uint64_t bytes = has_large_shared(card) ? GR_CUDA_MAX_SHARED
                                            : GR_CUDA_DEFAULT_SHARED - GR_CUDA_STATIC_SHARED;
    return uint32_t(max<uint64_t>(1, divide_up(bins, bytes / sizeof(uint32_t) - 1)));
}

template <class Bins>
CountArgs<Bins> count_args(const gr_cuda_card &card, const Job &job, const Bins &bins,
                           unsigned threads, uint32_t windows)
{
    // One wave of blocks is fastest (H100, H200), but a block takes at most kMaxTiles, which bounds
    // its time and keeps its 32-bit counts from overflowing.
    constexpr uint64_t kMaxTiles = 256;
    uint64_t tile = threads * kBatch * kWidth<Bins>;
    CountArgs<Bins> args{bins, job.values(GR_X), gr_array_elements(&job.x)};
    uint64_t wave = max(1U, kThreadsPerSm / threads * card.sm_count / windows);
    uint64_t tiles = max<uint64_t>(1, divide_up(args.samples, tile));
    args.chunk = divide_up(tiles, blocks_in_waves(tiles, wave, kMaxTiles)) * tile;
    args.bin_count = uint32_t(job.out.rows);
    args.windows = windows;
    args.window_bins = uint32_t(divide_up(args.bin_count, windows));
    args.packed = args.x.allows_packs(kWidth<Bins>);
    return args;
}

template <class Bins>
Grid grid_of(const CountArgs<Bins> &args, unsigned threads)
{
    return {divide_up(args.samples, args.chunk) * args.windows, threads,
            args.x.cost(args.samples) * args.windows};
}

template <class Bins>
void count_in_shared(Builder &builder, const Job &job, const Bins &bins, uint32_t bin_fault)
{
    Output output = begin_output(
        builder, job, job.values(GR_OUT).on_host ? Indirect::kAlways : Indirect::kIfAccumulating);
    bool has_few = job.out.rows <= tuning::kFewBins;
    unsigned threads = has_few ? kFewThreads : kThreadsPerSm;
    CountArgs<Bins> args =
        count_args(builder.card(), job, bins, threads, windows_for(builder.card(), job.out.rows));
    args.bin_fault = bin_fault;
    args.counts =
        static_cast<unsigned long long *>(output.indirect ? output.accumulators : output.out.data);
    Grid grid = grid_of(args, threads);
    grid.shared_bytes = (args.window_bins + 1) * sizeof(uint32_t);
    builder.clear(args.counts, args.bin_count * sizeof *args.counts);
    builder.launch(has_few ? count_kernel<Bins, kFewThreads> : count_kernel<Bins, kThreadsPerSm>,
                   grid, args);
    finish_output(builder, job, output);
}

// Runs the job as a scatter sum whose index is `bins`, of the weights or else of ones.
void count_by_scatter(Builder &builder, const Job &job, const Values &bins, uint32_t bin_fault)
{
    uint64_t samples = gr_array_elements(&job.x);
    Job sum = job;
    sum.operation = GPUREDUCE_SCATTER;
    sum.index = gpureduce_array_at(bins.data, bins.dtype, samples, 1);
    sum.x = gpureduce_array_at(job.weights.data, job.weights.dtype, samples, 1);
    sum.weights = {};
    sum.locate(GR_X, job.location(GR_WEIGHTS));
    sum.locate(GR_WEIGHTS, GR_ON_DEVICE);
    sum.locate(GR_INDEX, bins.data == job.x.data ? job.location(GR_X) : GR_ON_DEVICE);
    sum.index_scratch_bytes = job.operation == GPUREDUCE_HISTOGRAM ? sizeof(int32_t) : 0;
    scatter(builder, sum, bin_fault);
}

// The choice sets the scratch size, so it is made for the reference card.
bool fits_in_shared(const Job &job)
{
    uint64_t bins = job.out.rows;
    bool repays_windows = !job.values(GR_X).on_host &&
                          gr_array_elements(&job.x) >= tuning::kWindowMinSamplesPerBin * bins &&
                          windows_for(kReferenceCard, bins) <= tuning::kMaxBinWindows;
    return !job.weights.dtype && (bins <= tuning::kFewBins || repays_windows);
}

template <class A>
void histogram(Builder &builder, const Job &job)
{
    EqualBins<A> bins(gr_bins_of(&job));
    if (fits_in_shared(job))
        return count_in_shared(builder, job, bins, 0);
    CountArgs<EqualBins<A>> args = count_args(builder.card(), job, bins, kFewThreads, 1);
    Values labels = builder.scratch_values(GPUREDUCE_I32, args.samples);
    args.labels = static_cast<int32_t *>(labels.data);
    builder.launch(label_kernel<EqualBins<A>>, grid_of(args, kFewThreads), args);
    count_by_scatter(builder, job, labels, 0);
}

} // namespace

void compile_histogram(Builder &builder, Job &job)
{
    if (gr_bins_of(&job).single)
        histogram<float>(builder, job);
    else
        histogram<double>(builder, job);
}

void compile_bincount(Builder &builder, Job &job)
{
    uint32_t bin_fault = job.fault_unless_skipped(GPUREDUCE_FAULT_BIN);
    if (fits_in_shared(job))
        count_in_shared(builder, job, NumberedBins{job.out.rows}, bin_fault);
    else
        count_by_scatter(builder, job, job.values(GR_X), bin_fault);
}

} // namespace gr
