// The sums of a range of rows that a block keeps in shared memory, which stay fast under any skew.
//
// A float atomic on shared memory is a compare-and-swap loop, so a row that has about a hundredth
// of a block's entries would set the block's pace. Such hot rows are found in a sample, and each
// gets several copies for the lanes of a warp to spread over. A hot row's own cells then hold a NaN
// that no addition produces, whose payload says where the copies are.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

constexpr unsigned kWindowThreads = 1024; // Each thread takes one sample.
// A row is hot if at least kHotSamples of the samples name it.
constexpr unsigned kHotSamples = 8, kMaxHotRows = kWindowThreads / kHotSamples;
constexpr unsigned kCopyCells = kMaxHotRows * kWarp;
constexpr unsigned kMaxWindowCells = GR_CUDA_MAX_SHARED / sizeof(float) - kCopyCells;

constexpr unsigned window_bytes(unsigned cells)
{
    return (kCopyCells + cells) * sizeof(float);
}

// A window for rows of W columns. A cell is one column of one row.
template <int W>
class Window {
public:
    // `shared` must have window_bytes(cells) bytes, and `cells` must be a multiple of 4.
    __device__ Window(void *shared, unsigned cells)
        : copies_(static_cast<uint32_t *>(shared)), sums_(copies_ + kCopyCells), cells_(cells)
    {
    }

    // Zeroes the window and finds the hot rows. The whole block must call it, each thread with the
    // row of a sampled entry, or with kNoGroup.
    __device__ void open(uint32_t sample)
    {
        __shared__ unsigned hot_rows;
        __syncthreads();
        for (unsigned i = threadIdx.x; i < (kCopyCells + cells_) / 4; i += kWindowThreads)
            reinterpret_cast<uint4 *>(copies_)[i] = {};
        if (threadIdx.x == 0)
            hot_rows = 0;
        __syncthreads();
        bool finds = sample != kNoGroup && atomicAdd(&sums_[sample * W], 1) == kHotSamples - 1;
        has_hot_rows_ = __syncthreads_or(finds);
        if (sample != kNoGroup)
            sums_[sample * W] = 0;
        __syncthreads();
        found_ = finds ? sample : kNoGroup;
        if (finds) {
            unsigned first = atomicAdd(&hot_rows, 1) * kWarp;
            for (unsigned column = 0; column < W; column++)
                sums_[sample * W + column] = kMark + first + column;
        }
        __syncthreads();
    }

    __device__ __forceinline__ void add(unsigned row, const float (&values)[W])
    {
        uint32_t *sums = sums_ + row * W;
        if (has_hot_rows_) {
            uint32_t held = *const_cast<volatile uint32_t *>(sums);
            if (held >= kMark)
                sums = copies_ + (held - kMark) + lane_number() % kCopies * W;
        }
#pragma unroll
        for (int j = 0; j < W; j++)
            atomicAdd(reinterpret_cast<float *>(sums + j), values[j]);
    }

    // Merges the copies of hot rows, and calls emit(cell, sums) for each four cells that are not
    // all zero. The whole block must call it.
    template <class Emit>
    __device__ void close(Emit emit)
    {
        __syncthreads();
        for (unsigned column = 0; column < W && found_ != kNoGroup; column++) {
            uint32_t &cell = sums_[found_ * W + column];
            float sum = 0;
#pragma unroll
            for (unsigned copy = 0; copy < kCopies; copy++)
                sum += __uint_as_float(copies_[cell - kMark + copy * W]);
            cell = __float_as_uint(sum);
        }
        __syncthreads();
        for (unsigned cell = threadIdx.x * 4; cell < cells_; cell += kWindowThreads * 4) {
            auto sums = *reinterpret_cast<const Pack<float, 4> *>(sums_ + cell);
            if (sums.at[0] != 0 || sums.at[1] != 0 || sums.at[2] != 0 || sums.at[3] != 0)
                emit(cell, sums.at);
        }
    }

private:
    // Bit patterns from this one up mark a hot row. An addition's own NaN is 0x7fffffff, which is
    // lower.
    static constexpr uint32_t kMark = 0U - kCopyCells;
    static constexpr unsigned kCopies = kWarp / W;

    uint32_t *copies_, *sums_;
    unsigned cells_;
    bool has_hot_rows_ = false;
    uint32_t found_ = kNoGroup; // The hot row that this thread marked, if any.
};

} // namespace gr
