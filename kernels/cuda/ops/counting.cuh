// Counting samples in bins. If the counts fit in shared memory, each block counts into its own copy
// there, and adds that to the output at its end. If a few times that many do, several blocks read
// the same samples, which the L2 cache serves, and each counts one window of the bins. A job with
// more bins, or with weights, runs as a scatter sum by bin number.
//
// A type of bins has these members:
//
//   Value                           the type that samples are compared in
//   search_cost()                   the most that finding one sample's bin adds to a launch's cost
//   shared_bytes()                  the shared memory that it needs, a multiple of 8
//   prepare(shared)                 fills that memory, and is called by the whole block
//   bin_tile(tile, bad_index, use)  calls use(position, bin) for each of this thread's samples,
//                                   with a number beyond the last bin for one that falls in none
#pragma once

#include "kernels/cuda/scatter/scatter.cuh"
#include "kernels/cuda/segment/output.cuh"

namespace gr::counting {

// An SM runs this many threads, as small blocks if there are few bins and otherwise as one.
constexpr unsigned kThreadsPerSm = 1024, kFewThreads = 256;
constexpr int kBatch = 4;
constexpr uint32_t kOutside = UINT32_MAX;

// The most shared memory that bins may ask for, which leaves any card room for one window.
constexpr unsigned kMaxBinsBytes =
    GR_CUDA_DEFAULT_SHARED - GR_CUDA_STATIC_SHARED - (tuning::kFewBins + 1) * sizeof(uint32_t);

// The samples that a block bins at a time, which are up to kBatch * kWidth for each thread.
struct SampleTile {
    Values x;
    uint64_t begin;
    unsigned length;
    bool packed;
    const void *shared; // What the bins have prepared.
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

// A block's dynamic shared memory starts with that of the bins.
extern __shared__ uint64_t bins_memory[];

// Calls `use` with the position and the bin of each sample in a chunk. The whole block calls it.
template <unsigned kThreads, class Bins, class Use>
__device__ __forceinline__ void each_sample(const LaunchContext &context,
                                            const CountArgs<Bins> &args, uint32_t chunk, Use use)
{
    constexpr unsigned kTile = kThreads * kBatch * kWidth<Bins>;
    args.bins.prepare(bins_memory);
    __syncthreads();
    FirstBadIndex bad_index;
    uint64_t begin = chunk * args.chunk;
    for (uint64_t end = min(args.samples, begin + args.chunk); begin < end; begin += kTile) {
        unsigned left = unsigned(min<uint64_t>(end - begin, kTile));
        args.bins.template bin_tile<kThreads>({args.x, begin, left, args.packed, bins_memory},
                                              bad_index, use);
    }
    bad_index.report_as(context, args.bin_fault, args.bin_count);
}

template <class Bins, unsigned kThreads>
__global__ void __launch_bounds__(kThreads, kThreadsPerSm / kThreads)
    count_kernel(LaunchContext context, const __grid_constant__ CountArgs<Bins> args)
{
    // One extra count takes the samples outside the window.
    auto *counts = reinterpret_cast<uint32_t *>(bins_memory + args.bins.shared_bytes() / 8);
    uint32_t windows = kThreads == kFewThreads ? 1 : args.windows;
    uint32_t first = block_number(context) % windows * args.window_bins;
    uint32_t bins = min(args.window_bins, args.bin_count - first);
    for (unsigned bin = threadIdx.x; bin <= bins; bin += kThreads)
        counts[bin] = 0;
    if (!begin_kernel(context, args))
        return;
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
    label_kernel(LaunchContext context, const __grid_constant__ CountArgs<Bins> args)
{
    if (begin_kernel(context, args))
        each_sample<kFewThreads>(
            context, args, block_number(context),
            [&](uint64_t at, uint32_t bin) { args.labels[at] = int32_t(bin); });
}

inline uint64_t samples_of(const Job &job)
{
    return gr_job_is(&job, GR_BINS_ROWS) ? job.x.rows : gr_array_elements(&job.x);
}

template <class Bins>
uint32_t windows_for(const gr_cuda_card &card, const Job &job, const Bins &bins)
{
    uint64_t bytes = has_large_shared(card) ? GR_CUDA_MAX_SHARED
                                            : GR_CUDA_DEFAULT_SHARED - GR_CUDA_STATIC_SHARED;
    uint64_t window_bins = (bytes - bins.shared_bytes()) / sizeof(uint32_t) - 1;
    return uint32_t(max<uint64_t>(1, divide_up(job.out.rows, window_bins)));
}

template <class Bins>
CountArgs<Bins> count_args(const gr_cuda_card &card, const Job &job, const Bins &bins,
                           unsigned threads, uint32_t windows)
{
    // One wave of blocks is fastest (H100, H200), but a block takes at most kMaxTiles, which bounds
    // its time and keeps its 32-bit counts from overflowing. It takes fewer if bins are slow to
    // find.
    constexpr uint64_t kMaxTiles = 256;
    uint64_t max_tiles = divide_up(kMaxTiles * kSector, kSector + bins.search_cost());
    uint64_t tile = threads * kBatch * kWidth<Bins>;
    CountArgs<Bins> args{bins, job.values(GR_X), samples_of(job)};
    uint64_t wave = max(1U, kThreadsPerSm / threads * card.sm_count / windows);
    uint64_t tiles = max<uint64_t>(1, divide_up(args.samples, tile));
    args.chunk = divide_up(tiles, blocks_in_waves(tiles, wave, max_tiles)) * tile;
    args.bin_count = uint32_t(job.out.rows);
    args.windows = windows;
    args.window_bins = uint32_t(divide_up(args.bin_count, windows));
    args.packed = args.x.allows_packs(kWidth<Bins>);
    return args;
}

template <class Bins>
Grid grid_of(const Job &job, const CountArgs<Bins> &args, unsigned threads)
{
    uint64_t cost = args.x.cost(gr_array_elements(&job.x)) + args.samples * args.bins.search_cost();
    return {divide_up(args.samples, args.chunk) * args.windows, threads, cost * args.windows,
            args.bins.shared_bytes()};
}

template <class Bins>
void count_in_shared(Builder &builder, const Job &job, const Bins &bins, uint32_t bin_fault)
{
    Output output = begin_output(
        builder, job, job.values(GR_OUT).on_host ? Indirect::kAlways : Indirect::kIfAccumulating);
    bool has_few = job.out.rows <= tuning::kFewBins;
    unsigned threads = has_few ? kFewThreads : kThreadsPerSm;
    CountArgs<Bins> args =
        count_args(builder.card(), job, bins, threads, windows_for(builder.card(), job, bins));
    args.bin_fault = bin_fault;
    args.counts =
        static_cast<unsigned long long *>(output.indirect ? output.accumulators : output.out.data);
    Grid grid = grid_of(job, args, threads);
    grid.shared_bytes += (args.window_bins + 1) * sizeof(uint32_t);
    builder.clear(args.counts, args.bin_count * sizeof *args.counts);
    builder.launch(has_few ? count_kernel<Bins, kFewThreads> : count_kernel<Bins, kThreadsPerSm>,
                   grid, args);
    finish_output(builder, job, output);
}

// Runs the job as a scatter sum whose index is `bins`, of the weights or else of ones.
inline void count_by_scatter(Builder &builder, const Job &job, const Values &bins,
                             uint32_t bin_fault)
{
    uint64_t samples = samples_of(job);
    Job sum = job;
    sum.operation = GPUREDUCE_SCATTER;
    sum.index = gpureduce_array_at(bins.data, bins.dtype, samples, 1);
    sum.x = gpureduce_array_at(job.weights.data, job.weights.dtype, samples, 1);
    sum.weights = {};
    sum.locate(GR_X, job.location(GR_WEIGHTS));
    sum.locate(GR_WEIGHTS, GR_ON_DEVICE);
    sum.locate(GR_INDEX, bins.data == job.x.data ? job.location(GR_X) : GR_ON_DEVICE);
    sum.index_scratch_bytes = job.operation == GPUREDUCE_BINCOUNT ? 0 : sizeof(int32_t);
    scatter(builder, sum, bin_fault);
}

// The choice sets the scratch size, so it is made for the reference card.
template <class Bins>
bool fits_in_shared(const Job &job, const Bins &bins)
{
    bool repays_windows = !job.values(GR_X).on_host &&
                          samples_of(job) >= tuning::kWindowMinSamplesPerBin * job.out.rows &&
                          windows_for(kReferenceCard, job, bins) <= tuning::kMaxBinWindows;
    return !job.weights.dtype && (job.out.rows <= tuning::kFewBins || repays_windows);
}

// Runs a job whose samples may fall outside its bins.
template <class Bins>
void count_samples(Builder &builder, const Job &job, const Bins &bins)
{
    if (fits_in_shared(job, bins))
        return count_in_shared(builder, job, bins, 0);
    CountArgs<Bins> args = count_args(builder.card(), job, bins, kFewThreads, 1);
    Values labels = builder.scratch_values(GPUREDUCE_I32, args.samples);
    args.labels = static_cast<int32_t *>(labels.data);
    builder.launch(label_kernel<Bins>, grid_of(job, args, kFewThreads), args);
    count_by_scatter(builder, job, labels, 0);
}

} // namespace gr::counting
