// Moving a rectangular tile of a matrix between global and shared memory.
//
// Tiles move in aligned chunks of 16 bytes, whatever the matrix's type, width and address. To allow
// that, each row lies as far from a multiple of 16 in shared memory as it does in global memory.
// Threads then read single elements in any pattern, so their order of operations owes nothing to
// alignment. A tile in flight takes no registers, so an SM can have 200 KiB on its way.
#pragma once

#include "kernels/cuda/core/builder.cuh"

#include <cuda_pipeline_primitives.h>

namespace gr {

constexpr unsigned kChunk = 16;

// A row-major matrix in global memory.
struct Matrix {
    Values values;
    uint64_t rows, cols;
    unsigned size; // The size of an element in bytes.

    __host__ __device__ uint64_t row_bytes() const { return cols * size; }
    __device__ char *at(uint64_t row, uint64_t column) const
    {
        return static_cast<char *>(values.data) + (row * cols + column) * size;
    }
    uint64_t cost() const { return values.cost(rows * cols); }
};

inline Matrix matrix_of(const Values &values, uint64_t rows, uint64_t cols)
{
    return {values, rows, cols, gr_dtype_size(values.dtype)};
}

// The part of a matrix that a tile covers.
struct Box {
    uint64_t row, column;
    unsigned height, width;
};

// A tile in shared memory. Its rows begin `pitch` bytes apart.
struct Tile {
    char *data;
    unsigned pitch;
};

// The least pitch for a tile of `width` columns. Whole rows stay contiguous. Parts of rows get a
// gap that keeps their chunks apart. Any larger pitch must differ from this by a multiple of
// kChunk.
inline unsigned least_pitch(const Matrix &matrix, unsigned width)
{
    uint64_t rest = (matrix.cols - width) * matrix.size;
    return width * matrix.size + (rest ? kChunk + unsigned(rest % kChunk) : 0);
}

// The shared memory for a tile, which has room for the chunks that overhang its two ends.
__host__ __device__ constexpr unsigned tile_bytes(unsigned height, unsigned pitch)
{
    return unsigned(divide_up(uint64_t{height} * pitch, kChunk) + 2) * kChunk;
}

// The width of bands of at most `widest` columns that divide a matrix about evenly. Bands are whole
// numbers of memory sectors wide.
inline unsigned band_width(const Matrix &matrix, unsigned widest)
{
    unsigned sector = kSector / matrix.size;
    uint64_t even = divide_up(matrix.cols, divide_up(matrix.cols, widest));
    return unsigned(min(matrix.cols, min<uint64_t>(widest, divide_up(even, sector) * sector)));
}

__device__ inline int misalignment(const void *address)
{
    return int(reinterpret_cast<uintptr_t>(address) % kChunk);
}

// A tile as strips of bytes that are contiguous in both memories. A strip is one row, or the whole
// tile if there are no gaps between its rows.
struct Strips {
    char *global, *shared;
    uint64_t global_pitch;
    unsigned shared_pitch, count;
    int bytes;

    __device__ Strips(const Matrix &matrix, const Box &box, const Tile &tile)
        : global(matrix.at(box.row, box.column)), shared(tile.data),
          global_pitch(matrix.row_bytes()), shared_pitch(tile.pitch), count(box.height),
          bytes(int(box.width * matrix.size))
    {
        if (box.width == matrix.cols && shared_pitch == global_pitch) {
            bytes *= int(count);
            count = 1;
        }
    }

    // Calls `move(global, shared, at)` for each aligned chunk of global memory that overlaps a
    // strip, where `at` is the chunk's offset from the start of the strip. A team of threads takes
    // each strip, and is no larger than a warp if there are enough strips.
    template <class Move>
    __device__ __forceinline__ void each_chunk(Move move) const
    {
        int log_team = min(32 - __clz((bytes - 1) / int(kChunk)),
                           max(5, __clz(int(count)) - __clz(int(blockDim.x))));
        int first = int((threadIdx.x & ((1U << log_team) - 1)) * kChunk);
#pragma unroll 1
        for (unsigned strip = threadIdx.x >> log_team; strip < count;
             strip += blockDim.x >> log_team) {
            char *start = global + strip * global_pitch;
#pragma unroll 1
            for (int at = first - misalignment(start); at < bytes; at += int(kChunk) << log_team)
                move(start + at, shared + int(strip * shared_pitch + at), at);
        }
    }
};

// Every element is a whole number of these.
using HalfWord = uint16_t;

__device__ inline void copy_half_word(char *to, const char *from)
{
    *reinterpret_cast<HalfWord *>(to) = *reinterpret_cast<const HalfWord *>(from);
}

// Starts to copy an aligned chunk of the array that lies from `begin` up to `end`. A chunk that
// overhangs the array is copied in parts, so that nothing outside it is read.
__device__ __forceinline__ void request_chunk(char *to, const char *from, const char *begin,
                                              const char *end)
{
    if (from >= begin && from + kChunk <= end)
        return __pipeline_memcpy_async(to, from, kChunk);
#pragma unroll 1
    for (unsigned at = 0; at < kChunk; at += sizeof(HalfWord))
        if (from + at >= begin && from + at < end)
            copy_half_word(to + at, from + at);
}

// Starts to copy a box into `shared`, and returns where it will lie. The whole block, whose size
// must be a power of two, calls this and then await_tile().
__device__ __forceinline__ Tile request_tile(const Matrix &matrix, const Box &box, char *shared,
                                             unsigned pitch)
{
    Tile tile{shared + misalignment(matrix.at(box.row, box.column)), pitch};
    Strips strips(matrix, box, tile);
    const char *begin = matrix.at(0, 0);
    const char *end = matrix.at(matrix.rows, 0);
    if (strips.global >= begin + kChunk &&
        matrix.at(box.row + box.height - 1, box.column + box.width) + kChunk <= end) {
        strips.each_chunk(
            [](const char *from, char *to, int) { __pipeline_memcpy_async(to, from, kChunk); });
        return tile;
    }
    strips.each_chunk(
        [&](const char *from, char *to, int) { request_chunk(to, from, begin, end); });
    return tile;
}

__device__ inline void await_tile()
{
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
}

// Prefetches the whole chunks of a range into the L2 cache. The whole block calls this.
__device__ inline void prefetch_chunks(const LaunchContext &context, const char *begin,
                                       const char *end)
{
    begin += -misalignment(begin) & int(kChunk - 1);
    end -= misalignment(end);
    if (begin < end)
        prefetch(context, begin, unsigned(end - begin));
}

// Reads a chunk of shared memory from any even address.
__device__ inline uint4 read_chunk(const char *from)
{
    int skew = int(__cvta_generic_to_shared(from) % kChunk);
    if (skew == 0)
        return *reinterpret_cast<const uint4 *>(from);
    const auto *words = reinterpret_cast<const uint32_t *>(from - skew % 4);
    auto word = [&](int i) { return __funnelshift_r(words[i], words[i + 1], 8 * skew); };
    return {word(0), word(1), word(2), word(3)};
}

// Copies a tile, which may have any pitch and alignment, into a box. The whole block calls this. If
// `streams` is set, the data is marked to be evicted from the cache first.
__device__ __forceinline__ void store_tile(const Matrix &matrix, const Box &box, const Tile &tile,
                                           bool streams)
{
    Strips strips(matrix, box, tile);
    strips.each_chunk([&](char *to, const char *from, int at) {
        if (at < 0 || at + int(kChunk) > strips.bytes)
            return;
        auto chunk = same_bits<Pack<uint32_t, 4>>(read_chunk(from));
        if (streams)
            store_pack<true>(reinterpret_cast<decltype(chunk) *>(to), chunk);
        else
            *reinterpret_cast<decltype(chunk) *>(to) = chunk;
    });
    if ((misalignment(strips.global) | strips.bytes |
         (strips.count > 1 ? strips.global_pitch : 0)) %
            kChunk ==
        0)
        return;

    // A team of threads writes the partial chunks at the two ends of each strip.
    constexpr unsigned kTeam = kChunk / sizeof(HalfWord);
    int within = int(threadIdx.x % kTeam * sizeof(HalfWord));
#pragma unroll 1
    for (unsigned strip = threadIdx.x / kTeam; strip < strips.count; strip += blockDim.x / kTeam) {
        char *start = strips.global + strip * strips.global_pitch;
        const char *from = strips.shared + strip * strips.shared_pitch;
        int head = min(strips.bytes, -misalignment(start) & int(kChunk - 1));
        int at = max(head, strips.bytes - misalignment(start + strips.bytes)) + within;
        if (within < head)
            copy_half_word(start + within, from + within);
        if (at < strips.bytes)
            copy_half_word(start + at, from + at);
    }
}

// A run is some elements of a tile that one thread takes in order. This kind has `count` elements,
// each `step` bytes after the one before.
struct StridedRun {
    char *first;
    int step, count;

    __device__ char *address(int i) const { return first + i * step; }
};

// This kind has N neighbouring elements of type T, so a loop over it leaves no loop to run.
template <class T, int N>
struct FixedRun {
    static constexpr int count = N;
    char *first;

    __device__ char *address(int i) const { return first + i * sizeof(T); }
};

// In this kind of run, element i lies offsets[i] bytes after `base`.
struct PickedRun {
    char *base;
    const uint16_t *offsets;
    int count;

    __device__ char *address(int i) const { return base + offsets[i]; }
};

template <class T, class Run = StridedRun>
struct TypedRun : Run {
    __device__ T &operator[](int i) const { return *reinterpret_cast<T *>(Run::address(i)); }
};

// Calls `use` with a TypedRun of the stored type, which is one of `Dtypes`.
template <class Dtypes, class Run, class Use>
__device__ __forceinline__ void with_typed(gpureduce_dtype dtype, const Run &run, Use use)
{
    auto typed = [&](auto *pointer) {
        use(TypedRun<std::remove_pointer_t<decltype(pointer)>, Run>{run});
    };
    Dtypes::with_pointer({nullptr, dtype, false}, typed);
}

// The types of the arrays that an operator is applied to, other than for a mean.
template <class A>
using DtypesSummedIn = std::conditional_t<
    std::is_same_v<A, float>, DtypesOfF32,
    std::conditional_t<std::is_same_v<A, double>, DtypeSet<GPUREDUCE_F64>, DtypesOfI64>>;

} // namespace gr
