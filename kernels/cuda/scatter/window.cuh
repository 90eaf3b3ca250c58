// The sums of a range of rows that a block keeps in shared memory, which stay fast under any skew.
//
// A float atomic on shared memory is a compare-and-swap loop, so a row that has about a hundredth
// of a block's entries would set the block's pace. Such hot rows are found in a sample, and each
// gets several copies for the lanes of a warp to spread over. One bit for each row tells whether it
// is hot, and a hot row's first cell says where its copies are.
#pragma once

#include "kernels/cuda/scatter/any_order.cuh"

namespace gr {

constexpr unsigned kWindowThreads = 1024; // Each thread takes one sample.
// A row is hot if at least kHotSamples of the samples name it.
constexpr unsigned kHotSamples = 8, kMaxHotRows = kWindowThreads / kHotSamples;
constexpr unsigned kCopyCells = kMaxHotRows * kWarp;

// A cell takes a value and at most one bit.
template <class A>
constexpr unsigned kMaxWindowCells = (GR_CUDA_MAX_SHARED - kCopyCells * sizeof(A)) /
                                     (128 * sizeof(A) + sizeof(uint4)) * 128;

template <class A>
__host__ __device__ constexpr unsigned window_bytes(unsigned cells)
{
    return (kCopyCells + cells) * sizeof(A) + (cells + 127) / 128 * sizeof(uint4);
}

// A window for rows of W columns. A cell is one column of one row.
template <class A, int W>
class Window {
public:
    // `shared` must have window_bytes(cells) bytes, and `cells` must be a multiple of 4.
    __device__ Window(void *shared, unsigned cells)
        : copies_(static_cast<A *>(shared)), sums_(copies_ + kCopyCells), cells_(cells)
    {
    }

    // Zeroes the window and finds the hot rows. The whole block must call it, each thread with the
    // row of a sampled entry, or with kNoGroup.
    __device__ void open(uint32_t sample)
    {
        __shared__ unsigned hot_rows;
        __syncthreads();
        for (unsigned i = threadIdx.x; i < window_bytes<A>(cells_) / sizeof(uint4);
             i += kWindowThreads)
            reinterpret_cast<uint4 *>(copies_)[i] = {};
        if (threadIdx.x == 0)
            hot_rows = 0;
        __syncthreads();
        bool finds = sample != kNoGroup && atomicAdd(&first_word(sample), 1) == kHotSamples - 1;
        has_hot_rows_ = __syncthreads_or(finds);
        if (sample != kNoGroup)
            first_word(sample) = 0;
        __syncthreads();
        found_ = finds ? sample : kNoGroup;
        if (finds) {
            first_word(sample) = atomicAdd(&hot_rows, 1) * kWarp;
            atomicOr(&hot_bits()[sample / 32], 1U << sample % 32);
        }
        __syncthreads();
    }

    template <class T>
    __device__ __forceinline__ void add(unsigned row, const T (&values)[W])
    {
        A *sums = sums_ + row * W;
        if (has_hot_rows_ && (hot_bits()[row / 32] >> row % 32 & 1))
            sums = copies_ + first_word(row) + lane_number() % kCopies * W;
#pragma unroll
        for (int j = 0; j < W; j++)
            add_in_shared(sums + j, A(values[j]));
    }

    // Merges the copies of hot rows, and calls emit(cell, sums) for each kEmitted cells that are
    // not all zero. The whole block must call it.
    template <class Emit>
    __device__ void close(Emit emit)
    {
        __syncthreads();
        if (found_ != kNoGroup) {
            const A *copies = copies_ + first_word(found_);
            for (unsigned column = 0; column < W; column++) {
                A sum = 0;
#pragma unroll
                for (unsigned copy = 0; copy < kCopies; copy++)
                    sum = plus(sum, copies[copy * W + column]);
                sums_[found_ * W + column] = sum;
            }
        }
        __syncthreads();
        for (unsigned cell = threadIdx.x * kEmitted; cell < cells_;
             cell += kWindowThreads * kEmitted) {
            auto sums = *reinterpret_cast<const Pack<A, kEmitted> *>(sums_ + cell);
            bool any = false;
#pragma unroll
            for (A sum : sums.at)
                any |= sum != 0;
            if (any)
                emit(cell, sums.at);
        }
    }

    // The most cells that one atomic on global memory can take.
    static constexpr unsigned kEmitted = std::is_same_v<A, float> ? 4 : 1;

private:
    static constexpr unsigned kCopies = kWarp / W;

    __device__ uint32_t &first_word(unsigned row) const
    {
        return *reinterpret_cast<uint32_t *>(sums_ + row * W);
    }

    __device__ uint32_t *hot_bits() const
    {
        return reinterpret_cast<uint32_t *>(sums_ + cells_);
    }

    A *copies_, *sums_;
    unsigned cells_;
    bool has_hot_rows_ = false;
    uint32_t found_ = kNoGroup; // The hot row that this thread marked, if any.
};

} // namespace gr
