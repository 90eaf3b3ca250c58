// The step of the partitioned scatter sum that moves the entries to their partitions. A block sorts
// a piece of them into packets in shared memory, and sends each partition its share.
#include "kernels/cuda/scatter/partitioned_move.cuh"

#include "kernels/cuda/scatter/partitioned_fragment.cuh"

namespace gr::partitioned {
namespace {

constexpr unsigned kThreads = 512, kBlocksPerSm = 2;

// A thread's share of a piece, on its way to the partitions. With more entries, an i64 index spills
// registers, which costs a tenth of the time (H100).
template <class T, int W>
struct Parcel : Fragment<T, W, kThreads,
                         W * sizeof(T) == 4   ? 12
                         : W * sizeof(T) == 8 ? 9
                                              : 8> {
    // Turns each group into word_of(group). It adds the entries of the first `direct` partitions to
    // the sums, and drops them. It does the same with values that do not fit the type Sent.
    template <class Sent>
    __device__ __forceinline__ void address(const LaunchContext &context,
                                            const PartitionedArgs &args, uint32_t direct)
    {
#pragma unroll
        for (int u = 0; u < this->U; u++) {
            uint32_t word = this->group[u] != kNoGroup ? args.word_of(this->group[u]) : kNoGroup;
            bool is_too_wide = sizeof(Sent) < sizeof(T) && Sent(this->v[u][0]) != this->v[u][0];
            if (W == 1 && (word >> 16 < direct || (is_too_wide && word != kNoGroup))) {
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

    template <class Read>
    __device__ __forceinline__ void count(const Parcel<Read, W> &parcel)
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
    template <class Read>
    __device__ __forceinline__ void pack(const Parcel<Read, W> &parcel)
    {
#pragma unroll
        for (int u = 0; u < Parcel<Read, W>::U; u++) {
            if (parcel.words[u] == kNoGroup)
                continue;
            uint32_t at = atomicAdd(&state_.counts[parcel.words[u] >> 16], 1);
            Packet<T, W> &packet = packets_[at / K];
            packet.rows[at % K] = uint16_t(parcel.words[u]);
            if (at % K == 0)
                packet.partition = uint16_t(parcel.words[u] >> 16);
#pragma unroll
            for (int j = 0; j < W; j++)
                packet.values[at % K][j] = T(parcel.v[u][j]);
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
template <class T, int W, class Sent, class Index>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    partition_kernel(LaunchContext context, const __grid_constant__ PartitionedArgs args)
{
    extern __shared__ uint4 shared[];
    if (!begin_kernel(context, args) || !args.is_chosen())
        return;
    uint32_t first = block_number(context) * args.share;
    uint32_t end = min(first + args.share, args.entries);
    Parcel<T, W> parcel;
    parcel.template fetch<Index, true>(args, first, end - first);
    Partitioner<Sent, W> partitioner(args, shared);
    uint32_t direct = args.counters->counts.repeats <= args.chance_repeats ? args.direct : 0;

    uint32_t first_bad = UINT32_MAX;
#pragma unroll 1
    while (first < end) {
        first_bad = min(first_bad, parcel.check(args, first, end - first));
        parcel.template address<Sent>(context, args, direct);
        partitioner.count(parcel);
        __syncthreads();
        partitioner.lay_out();
        __syncthreads();
        partitioner.pack(parcel);
        // Loads before this barrier would be waited for together with the atomics of lay_out().
        __syncthreads();
        first += Parcel<T, W>::kSize;
        parcel.template fetch<Index, true>(args, first, first < end ? end - first : 0);
        partitioner.send();
        __syncthreads();
    }
    report_bad_index(context, args, first_bad);
}

// The number of entries for each block of partition_kernel, such that the blocks fill whole waves.
uint32_t share_for(const gr_cuda_card &card, uint64_t entries, unsigned piece)
{
    uint64_t blocks = blocks_in_waves(entries, uint64_t{kBlocksPerSm} * card.sm_count,
                                      tuning::kPartitionedMaxPieces * piece);
    return uint32_t(divide_up(entries, blocks * kWarp) * kWarp);
}

} // namespace

template <class T, int W, class Sent>
void move_to_partitions(Builder &builder, PartitionedArgs &args)
{
    // Each partition gets space for this many samples more than it had, to allow for sampling
    // error.
    constexpr uint64_t kSpareSamples = 16;
    constexpr unsigned K = Packet<Sent, W>::kSize, kPiece = Parcel<T, W>::kSize;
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
    builder.launch(args.index.dtype == GPUREDUCE_I32 ? partition_kernel<T, W, Sent, int32_t>
                                                     : partition_kernel<T, W, Sent, int64_t>,
                   {divide_up(entries, args.share), kThreads,
                    args.index.cost(entries) + args.x.cost(entries * W) + entries / K * kSector,
                    unsigned(sizeof(SharedState) + piece_packets * kSector)},
                   args);
}

template void move_to_partitions<float, 1>(Builder &, PartitionedArgs &);
template void move_to_partitions<float, 2>(Builder &, PartitionedArgs &);
template void move_to_partitions<float, 3>(Builder &, PartitionedArgs &);
template void move_to_partitions<double, 1>(Builder &, PartitionedArgs &);
template void move_to_partitions<int32_t, 1>(Builder &, PartitionedArgs &);
template void move_to_partitions<int64_t, 1>(Builder &, PartitionedArgs &);
template void move_to_partitions<int64_t, 1, int32_t>(Builder &, PartitionedArgs &);

} // namespace gr::partitioned
