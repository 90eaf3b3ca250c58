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
// no frequent group, the entries of some partitions therefore go straight to those.
#include "kernels/cuda/scatter/partitioned.cuh"

#include "kernels/cuda/scatter/atomics.cuh"
#include "kernels/cuda/scatter/partitioned_sum.cuh"
#include "kernels/cuda/scatter/window.cuh"

namespace gr {
namespace partitioned {
namespace {

constexpr unsigned kThreads = 512, kBlocksPerSm = 2, kSampleItems = 4;

// If the sums take up to this many bytes, so many eighths of the partitions are added by atomics.
// Those are more where values are costlier to move (H100).
constexpr uint64_t kDirectMaxBytes = 16 << 20;
template <class T>
constexpr unsigned kDirectEighths = sizeof(T) == 8 ? 3 : 2;

// Takes a stratified sample of the index. Each warp reads 32 neighbouring entries from a hashed
// position in each of its strata, so that a periodic index does not bias the sample.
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
        uint32_t hash = warp * 0x9e3779b1U;
        hash = (hash ^ hash >> 15) * 0x85ebca6bU;
        return (warp * args.stratum + __umulhi(hash, args.stratum)) * kWarp + lane_number();
    };
    int64_t group[kSampleItems];
    load_each(
        args.index, [&](int u) { return min(at(u), args.entries - 1); }, Always{}, group);
    unsigned near = 0;
    unsigned repeats = 0;
#pragma unroll
    for (unsigned u = 0; u < kSampleItems; u++) {
        if (at(u) < args.entries && uint64_t(group[u]) < args.groups)
            atomicAdd(&counts[args.word_of(uint32_t(group[u])) >> 16], 1);
        uint32_t step = uint32_t(group[u]) - shuffle_up(uint32_t(group[u]), 1);
        near += __popc(__ballot_sync(kAllLanes, step + kStripeRows <= 2 * kStripeRows));
        if (args.direct) {
            // Only lanes at least 8 apart count, since nearer ones may just share a short run.
            unsigned far = __match_any_sync(kAllLanes, uint32_t(group[u])) >> lane_number() >> 8;
            repeats += __popc(__ballot_sync(kAllLanes, at(u) < args.entries && far));
        }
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

// A thread's share of a piece, which is the kSize entries that a block partitions at a time.
template <class T, int W>
struct Fragment {
    static constexpr int U = W * sizeof(T) == 4 ? 16 : W * sizeof(T) == 8 ? 10 : 8;
    static constexpr unsigned kSize = U * kThreads;

    // Each entry's group, until check() turns it into word_of(group), or into kNoGroup if the entry
    // is absent or bad.
    uint32_t word[U];
    T v[U * W];

    static __device__ unsigned at(int u) { return u * kThreads + threadIdx.x; }

    template <class Index>
    __device__ __forceinline__ void fetch(const PartitionedArgs &args, uint32_t first,
                                          uint32_t count)
    {
        const Index *index = static_cast<const Index *>(args.index.data) + first + threadIdx.x;
#pragma unroll
        for (int u = 0; u < U; u++) {
            std::make_unsigned_t<Index> raw =
                load_if<Index, 1, true>(at(u) < count, index + u * kThreads).at[0];
            word[u] = uint32_t(sizeof raw == 4 ? raw : min<decltype(raw)>(raw, kNoGroup));
        }
        auto read = [&](auto *x) {
            using Stored = std::remove_pointer_t<decltype(x)>;
            x += (uint64_t{first} + threadIdx.x) * W;
            Stored raw[U * W];
#pragma unroll
            for (int i = 0; i < U * W; i++)
                raw[i] =
                    load_if<Stored, 1, W == 1>(at(i / W) < count, x + i / W * kThreads * W + i % W)
                        .at[0];
#pragma unroll
            for (int i = 0; i < U * W; i++)
                v[i] = convert<T>(raw[i]);
        };
        if constexpr (std::is_same_v<T, float>)
            DtypesOfF32::with_pointer(args.x, read);
        else
            read(static_cast<T *>(args.x.data));
    }

    // Turns groups into words, and returns the first entry with a bad index, or UINT32_MAX if none
    // has. It adds the entries of the first `direct` partitions to the sums, and drops them.
    __device__ __forceinline__ uint32_t check(const PartitionedArgs &args, uint32_t first,
                                              uint32_t count, uint32_t direct)
    {
        uint32_t first_bad = UINT32_MAX;
#pragma unroll
        for (int u = 0; u < U; u++) {
            bool good = at(u) < count && word[u] < args.groups;
            if (at(u) < count && !good)
                first_bad = min(first_bad, first + at(u));
            uint32_t group = word[u];
            word[u] = good ? args.word_of(group) : kNoGroup;
            if (W == 1 && word[u] >> 16 < direct) {
                add_in_global(static_cast<SumOf<T> *>(args.sums) + group, SumOf<T>(v[u]));
                word[u] = kNoGroup;
            }
        }
        return first_bad;
    }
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

    __device__ __forceinline__ void count(const Fragment<T, W> &fragment)
    {
#pragma unroll
        for (uint32_t word : fragment.word)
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
    __device__ __forceinline__ void pack(const Fragment<T, W> &fragment)
    {
#pragma unroll
        for (int u = 0; u < Fragment<T, W>::U; u++) {
            if (fragment.word[u] == kNoGroup)
                continue;
            uint32_t at = atomicAdd(&state_.counts[fragment.word[u] >> 16], 1);
            Packet<T, W> &packet = packets_[at / K];
            packet.rows[at % K] = uint16_t(fragment.word[u]);
            if (at % K == 0)
                packet.partition = uint16_t(fragment.word[u] >> 16);
#pragma unroll
            for (int j = 0; j < W; j++)
                packet.values[at % K][j] = fragment.v[u * W + j];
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
    Fragment<T, W> fragment;
    fragment.template fetch<Index>(args, first, end - first);
    Partitioner<T, W> partitioner(args, shared);
    uint32_t direct = args.counters->counts.repeats <= args.chance_repeats ? args.direct : 0;

    uint32_t first_bad = UINT32_MAX;
#pragma unroll 1
    while (first < end) {
        first_bad = min(first_bad, fragment.check(args, first, end - first, direct));
        partitioner.count(fragment);
        __syncthreads();
        partitioner.lay_out();
        __syncthreads();
        partitioner.pack(fragment);
        first += Fragment<T, W>::kSize;
        fragment.template fetch<Index>(args, first, first < end ? end - first : 0);
        __syncthreads();
        partitioner.send();
        __syncthreads();
    }
    if (first_bad != UINT32_MAX && args.index_fault)
        report(context, args.index_fault, first_bad, load_one<int64_t>(args.index, first_bad),
               args.groups);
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

template <class T, int W>
void sum_of_width(Builder &builder, const AnyOrderSum &sum)
{
    // Each partition gets space for this many samples more than it had, to allow for sampling
    // error.
    constexpr uint64_t kSpareSamples = 16;
    constexpr unsigned K = Packet<T, W>::kSize, kPiece = Fragment<T, W>::kSize;
    const Job &job = sum.job;
    uint64_t entries = job.index.rows;
    PartitionedArgs args{job.values(GR_X), job.values(GR_INDEX), sum.sums};
    args.entries = uint32_t(entries);
    args.groups = uint32_t(job.out.rows);
    args.index_fault = sum.index_fault;
    args.partitions = uint32_t(partitions_for(job));
    args.partition_factor = uint32_t(divide_up(uint64_t{1} << 32, args.partitions));
    args.cells = uint32_t(divide_up(args.groups, args.partitions * kStripeRows) * kStripeRows * W);
    args.stratum = uint32_t(divide_up(entries, kSampleSize));
    if (W == 1 && uint64_t{args.groups} * sizeof(SumOf<T>) <= kDirectMaxBytes)
        args.direct = args.partitions * kDirectEighths<T> / 8;
    // A sample is compared with about 10 others, so this is twice what a uniform index gives, with
    // some room for chance.
    args.chance_repeats = 20 * kSampleSize / args.groups + 40;
    args.share = share_for(builder.card(), entries, kPiece);
    uint64_t blocks = divide_up(entries, args.share);

    // On average, each piece leaves half of each partition's last packet empty. The pieces are
    // counted as on the reference card, so that the scratch size is the same on every card. If that
    // is too few, the entries that do not fit are added by atomics.
    uint32_t share = share_for(kReferenceCard, entries, kPiece);
    uint64_t pieces = divide_up(entries, share) * divide_up(share, kPiece);
    args.spare = uint32_t(kSpareSamples * args.stratum + pieces * (K - 1) / 2);
    uint64_t packets =
        (args.capacity_for(kSampleSize) + uint64_t{args.spare} * (args.partitions - 1)) / K;
    args.counters = builder.scratch<Counters>(1);
    args.packets = builder.scratch<uint4>(2 * packets);

    builder.clear(args.counters, sizeof(Counters));
    builder.launch(
        sample_kernel,
        {kSampleSize / (kThreads * kSampleItems), kThreads, args.index.cost(kSampleSize)}, args);
    sum_by_atomics_unless(builder, sum, args.choice());
    unsigned piece_packets = (kPiece + args.partitions * (K - 1)) / K;
    builder.launch(
        args.index.dtype == GPUREDUCE_I32 ? partition_kernel<T, W, int32_t>
                                          : partition_kernel<T, W, int64_t>,
        {blocks, kThreads,
         args.index.cost(entries) + args.x.cost(entries * W) + entries / K * sizeof(Packet<T, W>),
         unsigned(sizeof(SharedState) + piece_packets * sizeof(Packet<T, W>))},
        args);
    sum_partitions<T, W>(builder, args);
}

} // namespace
} // namespace partitioned

bool partitions_fit(const Job &job)
{
    return job.x.cols >= 1 && job.x.cols <= (is_summed_in_f32(job.out.dtype) ? 3 : 1) &&
           job.index.rows <= 1 << 30 &&
           partitioned::partitions_for(job) <= partitioned::kMaxPartitions;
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
