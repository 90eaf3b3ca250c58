// What the kernels of a scatter sum in bins share.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr::partitioned {

constexpr unsigned kMaxPartitions = 1024;
constexpr unsigned kStripeRows = 8; // rows; bins take bands in turn, which spreads a skewed index
constexpr unsigned kSampleSize = 1 << 18; // entries in the sample

// Entries of one bin, with rows of W columns, that fill a sector. Writing parts of sectors takes up
// to twice as long (H100).
template <int W>
struct alignas(32) Packet {
    static constexpr unsigned kSize = 30 / (W * sizeof(float) + sizeof(uint16_t));
    static constexpr uint16_t kEmpty = UINT16_MAX;

    float values[kSize][W];
    uint16_t rows[kSize]; // within the bin; all but the first may be kEmpty
    uint16_t partition;
};

static_assert(sizeof(Packet<1>) == 32 && sizeof(Packet<2>) == 32 && sizeof(Packet<3>) == 32);

// Zero at first.
struct Counters {
    uint32_t sampled[kMaxPartitions];
    uint32_t written[kMaxPartitions]; // packets, which may exceed the bin's room
    uint32_t near;                    // samples that lie close to the one before
};

struct PartitionedArgs {
    Values x, index;
    float *sums;
    Counters *counters;
    uint4 *packets; // the bins' rooms, one after another
    uint32_t entries, groups, index_fault;
    uint32_t partitions, partition_factor; // 2^32 / bins
    uint32_t cells;                        // of a bin's rows
    uint32_t stratum;                      // entries for each sample
    uint32_t spare;                        // entries that a bin has room for without any sample
    uint32_t share;                        // entries for each block that deals
    uint32_t summing_blocks;

    // The bin in the upper half, and the row within it in the lower.
    __device__ uint32_t word_of(uint32_t group) const
    {
        uint32_t stripe = group / kStripeRows;
        uint32_t turn = __umulhi(stripe, partition_factor);
        turn -= turn * partitions > stripe; // the factor is rounded up
        return (stripe - turn * partitions) << 16 | turn * kStripeRows | group % kStripeRows;
    }

    __device__ uint32_t group_of(uint32_t partition, uint32_t row) const
    {
        return (row / kStripeRows * partitions + partition) * kStripeRows + row % kStripeRows;
    }

    // In entries: a quarter more than the samples suggest.
    __host__ __device__ uint32_t capacity_for(uint32_t sampled) const
    {
        return (sampled + sampled / 4) * stratum + spare;
    }

    template <int W>
    __device__ uint32_t packets_in(uint32_t partition) const
    {
        return partition < partitions
                   ? capacity_for(counters->sampled[partition]) / Packet<W>::kSize
                   : 0;
    }

    __host__ __device__ SampleChoice choice() const { return {&counters->near, kSampleSize / 2}; }
};

} // namespace gr::partitioned
