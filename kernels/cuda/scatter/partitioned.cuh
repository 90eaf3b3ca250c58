// What the kernels of a scatter sum in bins share.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr::bins {

constexpr unsigned kMostBins = 1024;
constexpr unsigned kBand = 8; // rows; bins take bands in turn, which spreads a skewed index
constexpr unsigned kSurveyed = 1 << 18; // entries in the sample

// Entries of one bin, with rows of W columns, that fill a sector. Writing parts of sectors takes up
// to twice as long (H100).
template <int W>
struct alignas(32) Packet {
    static constexpr unsigned kSize = 30 / (W * sizeof(float) + sizeof(uint16_t));
    static constexpr uint16_t kVacant = UINT16_MAX;

    float values[kSize][W];
    uint16_t rows[kSize]; // within the bin; all but the first may be kVacant
    uint16_t bin;
};

static_assert(sizeof(Packet<1>) == 32 && sizeof(Packet<2>) == 32 && sizeof(Packet<3>) == 32);

// Zero at first.
struct Ledger {
    uint32_t sampled[kMostBins];
    uint32_t dealt[kMostBins]; // packets, which may exceed the bin's room
    uint32_t near;             // samples that lie close to the one before
};

struct BinArgs {
    Values x, index;
    float *sums;
    Ledger *ledger;
    uint4 *packets; // the bins' rooms, one after another
    uint32_t entries, groups, index_fault;
    uint32_t bins, bin_factor; // 2^32 / bins
    uint32_t cells;            // of a bin's rows
    uint32_t stratum;          // entries for each sample
    uint32_t spare;            // entries that a bin has room for without any sample
    uint32_t share;            // entries for each block that deals
    uint32_t summing_blocks;

    // The bin in the upper half, and the row within it in the lower.
    __device__ uint32_t word_of(uint32_t group) const
    {
        uint32_t band = group / kBand;
        uint32_t turn = __umulhi(band, bin_factor);
        turn -= turn * bins > band; // the factor is rounded up
        return (band - turn * bins) << 16 | turn * kBand | group % kBand;
    }

    __device__ uint32_t group_of(uint32_t bin, uint32_t row) const
    {
        return (row / kBand * bins + bin) * kBand + row % kBand;
    }

    // In entries: a quarter more than the samples suggest.
    __host__ __device__ uint32_t room_for(uint32_t sampled) const
    {
        return (sampled + sampled / 4) * stratum + spare;
    }

    template <int W>
    __device__ uint32_t packets_in(uint32_t bin) const
    {
        return bin < bins ? room_for(ledger->sampled[bin]) / Packet<W>::kSize : 0;
    }

    __host__ __device__ Verdict verdict() const { return {&ledger->near, kSurveyed / 2}; }
};

// Blocks for whole waves, none with more than `most_each` entries.
constexpr uint64_t blocks_for(uint64_t entries, uint64_t wave, uint64_t most_each)
{
    return divide_up(entries, wave * most_each) * wave;
}

// Adds the dealt entries to the sums.
template <int W>
void sum_dealt(Builder &builder, BinArgs args);

} // namespace gr::bins
