// The data structures that the kernels of the partitioned scatter sum share.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr::partitioned {

constexpr unsigned kMaxPartitions = 1024;
// The output's rows are assigned to partitions in turn, in stripes of this many. That spreads the
// frequent groups of a skewed index over the partitions.
constexpr unsigned kStripeRows = 8;
constexpr unsigned kSampleSize = 1 << 18; // The number of entries that are sampled.
// A quarter as many values are sampled, so this is 0.2% of them.
constexpr unsigned kMostWide = 128;

// Values travel as T, and are summed as this. Only i32 values are narrower than their sums.
template <class T>
using SumOf = std::conditional_t<std::is_integral_v<T>, int64_t, T>;

// As many entries of one partition, with rows of W columns, as fill a 32-byte memory sector.
// Writing parts of sectors takes up to twice as long (H100).
template <class T, int W>
struct alignas(32) Packet {
    static constexpr unsigned kSize = 30 / (W * sizeof(T) + sizeof(uint16_t));
    static constexpr uint16_t kEmpty = UINT16_MAX;

    T values[kSize][W];
    uint16_t rows[kSize]; // Row numbers within the partition. Any but the first may be kEmpty.
    uint16_t partition;
};

static_assert(sizeof(Packet<float, 1>) == 32 && sizeof(Packet<float, 2>) == 32 &&
              sizeof(Packet<float, 3>) == 32 && sizeof(Packet<double, 1>) == 32);

// Counters in global memory, which start as zero.
struct Counters {
    uint32_t sampled[kMaxPartitions];
    // The packets sent to each partition, which may exceed its capacity.
    uint32_t written[kMaxPartitions];
    SampleChoice::Counts counts;
    uint32_t wide; // The sampled i64 values that do not fit 32 bits.
};

struct PartitionedArgs {
    Values x, index;
    void *sums;
    Counters *counters;
    uint4 *packets; // The packets of each partition, one partition after another.
    uint32_t entries, groups, index_fault;
    uint32_t partitions, partition_factor; // The factor is 2^32 / partitions, rounded up.
    uint32_t cells;                        // The number of output elements in one partition.
    uint32_t stratum;                      // The number of entries that each sample stands for.
    uint32_t spare; // The capacity, in entries, of a partition that no sample fell in.
    uint32_t share; // The number of entries for each block or team that reads them.
    uint32_t summing_blocks;
    // The entries of the first `direct` partitions are added by atomics at once, unless the sample
    // has more repeats than `chance_repeats`. With more than `most_repeats`, all entries are.
    uint32_t direct, chance_repeats, most_repeats;
    bool counts_repeats;
    // Values of type i64 travel as i32 unless the sample has more than kMostWide that do not fit.
    // Both kinds of launch are made, and this tells them apart.
    bool is_for_wide;

    __device__ bool has_packed_sums() const { return reinterpret_cast<uintptr_t>(sums) % 16 == 0; }

    // Returns the group's partition in the upper 16 bits, and its row within that in the lower.
    __device__ uint32_t word_of(uint32_t group) const
    {
        uint32_t stripe = group / kStripeRows;
        uint32_t turn = __umulhi(stripe, partition_factor);
        turn -= turn * partitions > stripe; // The quotient may be one too large.
        return (stripe - turn * partitions) << 16 | turn * kStripeRows | group % kStripeRows;
    }

    __device__ uint32_t group_of(uint32_t partition, uint32_t row) const
    {
        return (row / kStripeRows * partitions + partition) * kStripeRows + row % kStripeRows;
    }

    // The capacity of a partition in entries, which is a quarter more than its samples suggest.
    __host__ __device__ uint32_t capacity_for(uint32_t sampled) const
    {
        return (sampled + sampled / 4) * stratum + spare;
    }

    template <class T, int W>
    __device__ uint32_t packets_in(uint32_t partition) const
    {
        return partition < partitions
                   ? capacity_for(counters->sampled[partition]) / Packet<T, W>::kSize
                   : 0;
    }

    __host__ __device__ SampleChoice choice() const
    {
        return {&counters->counts, {kSampleSize / 2, most_repeats}};
    }

    // Whether the sample has chosen this launch to move or sum packets.
    __device__ bool is_chosen() const
    {
        return choice().chooses_partitions() && (counters->wide > kMostWide) == is_for_wide;
    }
};

} // namespace gr::partitioned
