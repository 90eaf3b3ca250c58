// A long scatter sum of narrow rows, whose output is too large for shared memory.
//
// The L2 cache performs 80 atomics a nanosecond, which for such rows is a fifth of the speed of
// memory, and fewer if the index is skewed or they miss (H100). So one kernel sends the entries,
// with their values, to partitions whose rows do fit in shared memory, and a second sums each
// partition there (partitioned_sum.cu).
//
// A sample of the index sets each partition's capacity, which saves reading the whole index twice.
// An entry that finds its partition full is added by an atomic. The sample also shows whether
// neighbouring entries have nearby groups. Such an index is left wholly to the atomics kernel,
// which merges those entries. So is a skewed index into a small output, whose frequent groups that
// kernel keeps in shared memory.
//
// Partitioning leaves the L2 cache's atomic units idle. If the output is small and the sample shows
// no frequent group, the entries of some partitions therefore go straight to those. If it is
// smaller still, no entries are moved at all (partitioned_teams.cu).
#include "kernels/cuda/scatter/partitioned.cuh"

#include "kernels/cuda/scatter/atomics.cuh"
#include "kernels/cuda/scatter/partitioned_fragment.cuh"
#include "kernels/cuda/scatter/partitioned_sum.cuh"
#include "kernels/cuda/scatter/partitioned_teams.cuh"
#include "kernels/cuda/scatter/window.cuh"

namespace gr {
namespace partitioned {
namespace {

constexpr unsigned kThreads = 512, kBlocksPerSm = 2, kSampleItems = 4;

// If the sums take up to kDirectMaxBytes, so many eighths of the partitions are added by atomics.
// Those are more where values are costlier to move (H100).
template <class T>
constexpr unsigned kDirectEighths = sizeof(T) == 8 ? 3 : 2;

// Returns a number below `count` that looks random.
__device__ inline uint32_t scattered(uint32_t seed, uint32_t count)
{
    uint32_t hash = seed * 0x9e3779b1U;
    return __umulhi((hash ^ hash >> 15) * 0x85ebca6bU, count);
}

// The number of lanes whose group is also that of a lane at least `apart` further on.
__device__ inline unsigned count_repeats(uint32_t group, bool is_sampled, unsigned apart)
{
    unsigned later = __match_any_sync(kAllLanes, group) >> lane_number() >> apart;
    return __popc(__ballot_sync(kAllLanes, is_sampled && later));
}

// Takes a stratified sample of the index. Each warp reads 32 neighbouring entries from a hashed
// position in each of its strata, so that a periodic index does not bias the sample. A frequent
// group may never repeat among neighbours, so each lane also reads one entry from anywhere.
__global__ void __launch_bounds__(kThreads)
    sample_kernel(LaunchContext context, PartitionedArgs args)
{
    __shared__ uint32_t counts[kMaxPartitions];
    __shared__ uint32_t all_near, all_repeats;
    for (unsigned partition = threadIdx.x; partition < kMaxPartitions; partition += kThreads)
        counts[partition] = 0;
    if (threadIdx.x == 0)
        all_near = all_repeats = 0;
    __syncthreads();
    if (!begin_kernel(context, args))
        return;

    auto at = [&](int u) {
        uint32_t warp = uint32_t(thread_number(context)) / kWarp * kSampleItems + u;
        return (warp * args.stratum + scattered(warp, args.stratum)) * kWarp + lane_number();
    };
    auto anywhere = uint32_t(
        load_one<int64_t>(args.index, scattered(uint32_t(thread_number(context)), args.entries)));
    int64_t group[kSampleItems];
    load_each(
        args.index, [&](int u) { return min(at(u), args.entries - 1); }, Always{}, group);
    unsigned near = 0;
    unsigned repeats = args.counts_repeats ? count_repeats(anywhere, true, 1) : 0;
#pragma unroll
    for (unsigned u = 0; u < kSampleItems; u++) {
        if (at(u) < args.entries && uint64_t(group[u]) < args.groups)
            atomicAdd(&counts[args.word_of(uint32_t(group[u])) >> 16], 1);
        uint32_t step = uint32_t(group[u]) - shuffle_up(uint32_t(group[u]), 1);
        near += __popc(__ballot_sync(kAllLanes, step + kStripeRows <= 2 * kStripeRows));
        if (args.counts_repeats) // Lanes under 8 apart may just share a short run.
            repeats += count_repeats(uint32_t(group[u]), at(u) < args.entries, 8);
    }
    if (lane_number() == 0) {
        atomicAdd(&all_near, near);
        atomicAdd(&all_repeats, repeats);
    }
    __syncthreads();
    for (unsigned partition = threadIdx.x; partition < args.partitions; partition += kThreads)
        add_in_global(&args.counters->sampled[partition], counts[partition]);
    if (threadIdx.x == 0) {
        add_in_global(&args.counters->counts.near, all_near);
        add_in_global(&args.counters->counts.repeats, all_repeats);
    }
}

// A thread's share of a piece, on its way to the partitions.
template <class T, int W>
struct Parcel : Fragment<T, W, kThreads,
                         W * sizeof(T) == 4   ? 16
                         : W * sizeof(T) == 8 ? 10
                                              : 8> {
    // Turns each group into word_of(group). It adds the entries of the first `direct` partitions to
    // the sums, and drops them.
    __device__ __forceinline__ void address(const LaunchContext &context,
                                            const PartitionedArgs &args, uint32_t direct)
    {
#pragma unroll
        for (int u = 0; u < this->U; u++) {
            uint32_t word = this->group[u] != kNoGroup ? args.word_of(this->group[u]) : kNoGroup;
            if (W == 1 && word >> 16 < direct) {
                this->add_directly(context, args, u);
                word = kNoGroup;
            }
            words[u] = word;
        }
    }

    uint32_t words[Parcel::U];
};

// The start of a block's shared memory. The piece's packets follow it, ordered by partition.
struct alignas(32) SharedState {
    // The piece's entries in each partition, and later that partition's next free position in the
    // packets.
    uint32_t counts[kMaxPartitions];
    struct alignas(8) {
        // Adding `shift` to a packet's number in the piece gives its number in global memory, where
        // the partition's space stops at `end`.
        uint32_t shift, end;
    } partitions[kMaxPartitions];
    uint32_t warp_sums[kThreads / kWarp];
};

// Adds the entries of a packet that does not fit in its partition, by atomics.
template <class T, int W>
__device__ __noinline__ void spill(const PartitionedArgs &args, const Packet<T, W> &packet)
{
    for (unsigned i = 0; i < Packet<T, W>::kSize && packet.rows[i] != Packet<T, W>::kEmpty; i++)
        for (int j = 0; j < W; j++)
            add_in_global(static_cast<SumOf<T> *>(args.sums) +
                              args.group_of(packet.partition, packet.rows[i]) * W + j,
                          SumOf<T>(packet.values[i][j]));
}

// The steps that partition one piece: count, lay_out, pack and send. A barrier must follow each.
// Every thread keeps the counts of kEach partitions.
template <class T, int W>
class Partitioner {
public:
    __device__ __forceinline__ Partitioner(const PartitionedArgs &args, void *shared)
        : args_(args), state_(*static_cast<SharedState *>(shared)),
          packets_(reinterpret_cast<Packet<T, W> *>(&state_ + 1))
    {
        uint32_t capacity[kEach];
        uint32_t own = 0;
#pragma unroll
        for (int k = 0; k < kEach; k++) {
            own += capacity[k] = args.packets_in<T, W>(own_partition(k));
            state_.counts[own_partition(k)] = 0;
        }
        uint32_t end = begin_ = block_exclusive_sum(own, state_.warp_sums, all_);
#pragma unroll
        for (int k = 0; k < kEach; k++)
            state_.partitions[own_partition(k)].end = end += capacity[k];
    }

    __device__ __forceinline__ void count(const Parcel<T, W> &parcel)
    {
#pragma unroll
        for (uint32_t word : parcel.words)
            if (word != kNoGroup)
                atomicAdd(&state_.counts[word >> 16], 1);
    }

    // Finds where each partition's packets go in the piece, and reserves space for them in global
    // memory.
    __device__ __forceinline__ void lay_out()
    {
        uint32_t own = 0;
#pragma unroll
        for (int k = 0; k < kEach; k++) {
            own += filled_[k] = (state_.counts[own_partition(k)] + K - 1) / K;
            written_[k] =
                filled_[k] ? atomicAdd(&args_.counters->written[own_partition(k)], filled_[k]) : 0;
        }
        place_ = block_exclusive_sum(own, state_.warp_sums, all_);
#pragma unroll
        for (unsigned k = 0, at = place_; k < kEach; at += filled_[k++]) {
            state_.counts[own_partition(k)] = at * K;
#pragma unroll
            for (unsigned i = 1; i < K; i++)
                if (filled_[k])
                    packets_[at + filled_[k] - 1].rows[i] = Packet<T, W>::kEmpty;
        }
    }

    // Writes the thread's entries into packets in shared memory.
    __device__ __forceinline__ void pack(const Parcel<T, W> &parcel)
    {
#pragma unroll
        for (int u = 0; u < Parcel<T, W>::U; u++) {
            if (parcel.words[u] == kNoGroup)
                continue;
            uint32_t at = atomicAdd(&state_.counts[parcel.words[u] >> 16], 1);
            Packet<T, W> &packet = packets_[at / K];
            packet.rows[at % K] = uint16_t(parcel.words[u]);
            if (at % K == 0)
                packet.partition = uint16_t(parcel.words[u] >> 16);
#pragma unroll
            for (int j = 0; j < W; j++)
                packet.values[at % K][j] = parcel.v[u][j];
        }
        // This comes last, so that the atomics of lay_out() have had time to return.
#pragma unroll
        for (int k = 0; k < kEach; place_ += filled_[k++]) {
            uint32_t begin = k ? state_.partitions[own_partition(k - 1)].end : begin_;
            state_.partitions[own_partition(k)].shift = begin + written_[k] - place_;
        }
    }

    // Copies the packets to their partitions, half a packet for each thread at a time.
    __device__ __forceinline__ void send()
    {
#pragma unroll
        for (int k = 0; k < kEach; k++)
            state_.counts[own_partition(k)] = 0;
#pragma unroll 2
        for (unsigned half = threadIdx.x; half < 2 * all_; half += kThreads) {
            auto partition = state_.partitions[packets_[half / 2].partition];
            uint32_t to = partition.shift + half / 2;
            if (to < partition.end)
                args_.packets[2 * to + half % 2] = reinterpret_cast<const uint4 *>(packets_)[half];
            else if (half % 2 == 0)
                spill(args_, packets_[half / 2]);
        }
    }

private:
    static constexpr int kEach = kMaxPartitions / kThreads;
    static constexpr unsigned K = Packet<T, W>::kSize;

    static __device__ unsigned own_partition(unsigned k)
    {
        return threadIdx.x * kEach + k;
    }

    const PartitionedArgs &args_;
    SharedState &state_;
    Packet<T, W> *packets_;
    // Where the thread's first partition begins in global memory and in the piece, counted in
    // packets.
    uint32_t begin_ = 0, place_ = 0;
    // For each of the thread's partitions, the packets that this piece fills, and those that were
    // sent before it.
    uint32_t filled_[kEach] = {}, written_[kEach] = {};
    uint32_t all_ = 0; // The number of packets in the piece.
};

// Sends a block's share of the entries to their partitions, one piece at a time. It fetches the
// next piece while it writes out the current one.
template <class T, int W, class Index>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    partition_kernel(LaunchContext context, const __grid_constant__ PartitionedArgs args)
{
    extern __shared__ uint4 shared[];
    if (!begin_kernel(context, args) || !args.choice().chooses_partitions())
        return;
    uint32_t first = block_number(context) * args.share;
    uint32_t end = min(first + args.share, args.entries);
    Parcel<T, W> parcel;
    parcel.template fetch<Index, true>(args, first, end - first);
    Partitioner<T, W> partitioner(args, shared);
    uint32_t direct = args.counters->counts.repeats <= args.chance_repeats ? args.direct : 0;

    uint32_t first_bad = UINT32_MAX;
#pragma unroll 1
    while (first < end) {
        first_bad = min(first_bad, parcel.check(args, first, end - first));
        parcel.address(context, args, direct);
        partitioner.count(parcel);
        __syncthreads();
        partitioner.lay_out();
        __syncthreads();
        partitioner.pack(parcel);
        first += Parcel<T, W>::kSize;
        parcel.template fetch<Index, true>(args, first, first < end ? end - first : 0);
        __syncthreads();
        partitioner.send();
        __syncthreads();
    }
    report_bad_index(context, args, first_bad);
}

// The number of partitions at which the rows of each fit in a window in shared memory.
uint64_t partitions_for(const Job &job)
{
    unsigned cells =
        is_summed_in_f32(job.out.dtype) ? kMaxWindowCells<float> : kMaxWindowCells<double>;
    return max(tuning::kMinPartitions,
               divide_up(divide_up(job.out.rows, kStripeRows), cells / (kStripeRows * job.x.cols)));
}

// The number of entries for each block of partition_kernel, such that the blocks fill whole waves.
uint32_t share_for(const gr_cuda_card &card, uint64_t entries, unsigned piece)
{
    uint64_t blocks = blocks_in_waves(entries, uint64_t{kBlocksPerSm} * card.sm_count,
                                      tuning::kPartitionedMaxPieces * piece);
    return uint32_t(divide_up(entries, blocks * kWarp) * kWarp);
}

// Adds the launches that move the entries to their partitions and sum them there.
template <class T, int W>
void move_and_sum(Builder &builder, PartitionedArgs args)
{
    // Each partition gets space for this many samples more than it had, to allow for sampling
    // error.
    constexpr uint64_t kSpareSamples = 16;
    constexpr unsigned K = Packet<T, W>::kSize, kPiece = Parcel<T, W>::kSize;
    uint64_t entries = args.entries;
    args.share = share_for(builder.card(), entries, kPiece);

    // On average, each piece leaves half of each partition's last packet empty. The pieces are
    // counted as on the reference card, so that the scratch size is the same on every card. If that
    // is too few, the entries that do not fit are added by atomics.
    uint32_t share = share_for(kReferenceCard, entries, kPiece);
    uint64_t pieces = divide_up(entries, share) * divide_up(share, kPiece);
    args.spare = uint32_t(kSpareSamples * args.stratum + pieces * (K - 1) / 2);
    uint64_t packets =
        (args.capacity_for(kSampleSize) + uint64_t{args.spare} * (args.partitions - 1)) / K;
    args.packets = builder.scratch<uint4>(2 * packets);

    unsigned piece_packets = (kPiece + args.partitions * (K - 1)) / K;
    builder.launch(
        args.index.dtype == GPUREDUCE_I32 ? partition_kernel<T, W, int32_t>
                                          : partition_kernel<T, W, int64_t>,
        {divide_up(entries, args.share), kThreads,
         args.index.cost(entries) + args.x.cost(entries * W) + entries / K * sizeof(Packet<T, W>),
         unsigned(sizeof(SharedState) + piece_packets * sizeof(Packet<T, W>))},
        args);
    sum_partitions<T, W>(builder, args);
}

template <class T, int W>
void sum_of_width(Builder &builder, const AnyOrderSum &sum)
{
    const Job &job = sum.job;
    PartitionedArgs args{job.values(GR_X), job.values(GR_INDEX), sum.sums};
    args.entries = uint32_t(job.index.rows);
    args.groups = uint32_t(job.out.rows);
    args.index_fault = sum.index_fault;
    args.partitions = uint32_t(partitions_for(job));
    args.partition_factor = uint32_t(divide_up(uint64_t{1} << 32, args.partitions));
    args.cells = uint32_t(divide_up(args.groups, args.partitions * kStripeRows) * kStripeRows * W);
    args.stratum = uint32_t(divide_up(args.entries, kSampleSize));
    unsigned members = team_size(job);
    if (W == 1 && !members && bytes_of_sums(job) <= tuning::kDirectMaxBytes)
        args.direct = args.partitions * kDirectEighths<T> / 8;
    args.counts_repeats = args.direct || members; // Both need to know of a frequent group.
    // A uniform index gives about 13 * kSampleSize / groups repeats. This leaves room for chance.
    args.chance_repeats = 20 * kSampleSize / args.groups + 40;
    args.most_repeats = members                                          ? args.chance_repeats
                        : args.groups <= tuning::kPartitionedSmallGroups ? kSampleSize / 64
                                                                         : UINT32_MAX;
    args.counters = builder.scratch<Counters>(1);

    builder.clear(args.counters, sizeof(Counters));
    builder.launch(
        sample_kernel,
        {kSampleSize / (kThreads * kSampleItems), kThreads, args.index.cost(kSampleSize)}, args);
    sum_by_atomics_unless(builder, sum, args.choice());
    if (members)
        sum_in_teams<T, W>(builder, args, members);
    else
        move_and_sum<T, W>(builder, args);
}

} // namespace
} // namespace partitioned

bool partitions_fit(const Job &job)
{
    return job.x.cols >= 1 && job.x.cols <= (is_summed_in_f32(job.out.dtype) ? 3 : 1) &&
           job.index.rows <= 1 << 30 &&
           partitioned::partitions_for(job) <= partitioned::kMaxPartitions;
}

unsigned team_size(const Job &job)
{
    return tuning::team_members(job.x.cols, bytes_of_sums(job), job.x.dtype == GPUREDUCE_F64);
}

void sum_by_partitions(Builder &builder, const AnyOrderSum &sum)
{
    const gpureduce_array &x = sum.job.x;
    if (x.dtype == GPUREDUCE_F64)
        partitioned::sum_of_width<double, 1>(builder, sum);
    else if (x.dtype == GPUREDUCE_I64)
        partitioned::sum_of_width<int64_t, 1>(builder, sum);
    else if (x.dtype == GPUREDUCE_I32)
        partitioned::sum_of_width<int32_t, 1>(builder, sum);
    else if (x.cols == 1)
        partitioned::sum_of_width<float, 1>(builder, sum);
    else if (x.cols == 2)
        partitioned::sum_of_width<float, 2>(builder, sum);
    else
        partitioned::sum_of_width<float, 3>(builder, sum);
}

} // namespace gr
