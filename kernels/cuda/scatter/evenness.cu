// The samples are short runs of entries from all over the index. Neighbours in a run show whether
// it is sorted. Each sample also adds to a counter for its group, which shows the frequent groups.
#include "kernels/cuda/scatter/evenness.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256, kRun = 8;

// Chance does not take a counter past kLeastLimit and kLimitPerAverage times its average, for any
// average up to kMaxAverage. The odds of that are under 10^-9 for each counter.
constexpr uint64_t kMaxAverage = 4, kLeastLimit = 10, kLimitPerAverage = 3;

struct EvennessArgs {
    Values index;
    uint32_t *counters, *is_uneven;
    uint32_t seed;    // It keeps a client from knowing which entries are sampled.
    uint32_t stratum; // The entries from one run to the next.
    uint32_t near;    // Neighbours whose groups differ by no more than this suggest a sorted index.
    // A group's samples are spread over several counters if it has many, and groups share counters
    // if they have few.
    uint32_t spread, counter_count, limit;
};

__global__ void __launch_bounds__(kThreads)
    evenness_kernel(LaunchContext context, EvennessArgs args)
{
    if (!__all_sync(kAllLanes, begin_kernel(context, args))) {
        if (threadIdx.x == 0)
            *args.is_uneven = true;
        return;
    }
    auto run = uint32_t(thread_number(context) / kRun);
    uint32_t jitter = __umulhi((run + args.seed) * 0x9e3779b1U, args.stratum - kRun) / kRun * kRun;
    auto group =
        uint32_t(load_one<int64_t>(args.index, run * args.stratum + jitter + threadIdx.x % kRun));
    bool is_near = group - shuffle_up(group, 1) + args.near <= 2 * args.near && threadIdx.x % kRun;
    bool is_sorted = __popc(__ballot_sync(kAllLanes, is_near)) > kWarp / 2;
    uint32_t counter = (group * args.spread + run % args.spread) % args.counter_count;
    if (is_sorted || atomicAdd(&args.counters[counter], 1) == args.limit)
        *args.is_uneven = true;
}

} // namespace

void test_evenness(Builder &builder, const Job &job, uint64_t samples, uint32_t *is_uneven)
{
    uint64_t groups = job.out.rows;
    uint64_t blocks = divide_up(samples, kThreads);
    samples = blocks * kThreads;
    uint64_t spread = divide_up(samples, kMaxAverage * groups);
    uint64_t counters = min(groups * spread, samples);
    builder.launch(evenness_kernel, {blocks, kThreads, 2 * kSector * samples},
                   {job.values(GR_INDEX), builder.zeroed_scratch<uint32_t>(counters), is_uneven,
                    uint32_t(random_word()), uint32_t(job.index.rows / samples * kRun),
                    uint32_t(min(tuning::kSortedMaxStep / job.x.cols, groups / 64)),
                    uint32_t(spread), uint32_t(counters),
                    uint32_t(kLeastLimit + kLimitPerAverage * samples / counters)});
}

} // namespace gr
