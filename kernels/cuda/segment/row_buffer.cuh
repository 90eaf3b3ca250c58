// Reading a batch of rows that do not allow vector loads. Loading their elements one by one would
// take a register and an instruction for as little as two bytes. A team instead copies the aligned
// chunks that cover its rows into shared memory, and picks the elements from there.
#pragma once

#include "kernels/cuda/core/tile.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr {

// As a kernel's `Stored` parameter, this says that x has a 16-bit type and any alignment, and is
// read through a RowBuffer.
struct Buffered {};

// Folds one weighted row into `acc`. The multiply-add is explicit, so that every variant rounds
// alike.
template <class Op, class T, int V, class A = typename Op::Value>
__device__ __forceinline__ void fold_row(const OpParams &params, const Rows &rows, A weight,
                                         const Pack<T, V> &row, A (&acc)[V])
{
#pragma unroll
    for (int j = 0; j < V; j++) {
        auto value = convert<A>(row.at[j]);
        if constexpr (std::is_same_v<Op, Sum<A>> && !std::is_integral_v<A>)
            acc[j] = fma(weight, value, acc[j]);
        else
            acc[j] = Op::combine(
                acc[j], Op::lift(params, apply_weight<Op>(weight, value, rows.x.dtype), 0));
    }
}

// A team's batch of U rows, of which it has one tile of columns. The team has at least kMinLanes
// lanes. A thread's V columns are as far apart as there are lanes, and have at most kMaxPackBytes
// together. The buffers of a block take its dynamic shared memory.
template <class Op, int V, int U, unsigned kMinLanes, unsigned kMaxPackBytes = kChunk>
class RowBuffer {
    using A = typename Op::Value;

    // A warp has U lines, each with a row of every team, and then a weight for each lane. A team
    // needs a chunk more than its columns fill.
    static constexpr unsigned kLineBytes = kWarp * kMaxPackBytes + kWarp / kMinLanes * kChunk;
    static constexpr unsigned kWarpBytes = U * kLineBytes + kWarp * sizeof(A);
    static constexpr unsigned kLeadBits = 4;
    static_assert(1U << kLeadBits == kChunk && U * kLeadBits <= 32);

public:
    static constexpr unsigned shared_bytes(unsigned threads)
    {
        return threads / kWarp * kWarpBytes;
    }

    // The thread's first column is `column`.
    __device__ RowBuffer(uint32_t column, unsigned lanes)
        : lanes_(lanes), member_(threadIdx.x & (lanes - 1)), first_column_(column - member_)
    {
    }

    // Starts to copy the rows that lanes `first` to `first + U - 1` of the team name, if their bits
    // are set in `live`. The whole warp calls this, and then await().
    template <class T>
    __device__ __forceinline__ void request(const T *x, const Rows &rows, uint32_t own_row,
                                            A own_weight, unsigned first, unsigned live)
    {
        Source source(x, rows, first_column_, lanes_ * V);
        bool is_own = member_ - first < U && live >> (member_ - first) & 1;
        __syncwarp(); // Other lanes may still be reading the last batch.
        if (is_own)
            weights()[member_ - first] = rows.weights ? own_weight : 1;
        if (__any_sync(kAllLanes, is_own && source.overhangs(own_row)))
            request_rows<T, true>(source, own_row, first, live);
        else
            request_rows<T, false>(source, own_row, first, live);
    }

    __device__ __forceinline__ void await() const
    {
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncwarp();
    }

    // Folds into `acc` the live rows whose bits are set in `run`. Columns past the row's end get
    // any values. Each size of team has a loop of its own, in which addresses are constants.
    template <class T, unsigned kLanes = kMinLanes>
    __device__ __forceinline__ void fold(const OpParams &params, const Rows &rows, unsigned run,
                                         A (&acc)[V]) const
    {
        if constexpr (kLanes < kWarp)
            if (lanes_ > kLanes)
                return fold<T, 2 * kLanes>(params, rows, run, acc);
        const char *own = team_lines<T>() + member_ * sizeof(T);
#pragma unroll 1
        for (; run; run &= run - 1) {
            unsigned u = __ffs(int(run)) - 1;
            const auto *from = reinterpret_cast<const T *>(own + u * kLineBytes +
                                                           (leads_ >> u * kLeadBits) % kChunk);
            Pack<A, V> row;
#pragma unroll
            for (unsigned j = 0; j < V; j++)
                row.at[j] = convert<A>(from[j * kLanes]);
            fold_row<Op>(params, rows, weights()[u], row, acc);
        }
    }

private:
    // A tile of columns in every row of x.
    struct Source {
        const char *begin, *end; // Those of all of x.
        uint32_t row_bytes, skipped_bytes;
        unsigned bytes;

        template <class T>
        __device__ Source(const T *x, const Rows &rows, uint32_t column, unsigned widest)
            : begin(reinterpret_cast<const char *>(x)),
              end(reinterpret_cast<const char *>(x + rows.x_rows * rows.cols)),
              row_bytes(uint32_t(rows.cols * sizeof(T))), skipped_bytes(column * sizeof(T)),
              bytes(min(widest, uint32_t(rows.cols) - column) * sizeof(T))
        {
        }

        __device__ const char *start_of(uint32_t row) const
        {
            return begin + skipped_bytes + uint64_t{row} * row_bytes;
        }

        // Whether the chunks that cover the row's tile reach outside x.
        __device__ bool overhangs(uint32_t row) const
        {
            const char *start = start_of(row);
            const char *stop = start + bytes;
            return start - misalignment(start) < begin ||
                   stop + (-misalignment(stop) & int(kChunk - 1)) > end;
        }
    };

    template <class T, bool kMayOverhang>
    __device__ __forceinline__ void request_rows(const Source &source, uint32_t own_row,
                                                 unsigned first, unsigned live)
    {
        char *lines = team_lines<T>();
        // Requests the chunk that lies `at` bytes into those of row u, and returns the row's lead.
        auto request_at = [&](unsigned u, unsigned at) {
            const char *start = source.start_of(shuffle_from(own_row, first + u, lanes_));
            unsigned lead = misalignment(start);
            char *to = lines + u * kLineBytes + at;
            if (!(live >> u & 1) || at >= lead + source.bytes)
                return lead;
            if constexpr (kMayOverhang)
                request_chunk(to, start - lead + at, source.begin, source.end);
            else
                __pipeline_memcpy_async(to, start - lead + at, kChunk);
            return lead;
        };
        leads_ = 0;
#pragma unroll(kMayOverhang ? 1 : U)
        for (unsigned u = 0; u < U; u++)
            leads_ |= request_at(u, member_ * kChunk) << u * kLeadBits;
        // A row may reach into one more chunk than the team has lanes.
        if (V * sizeof(T) == kChunk && source.bytes + kChunk > lanes_ * kChunk)
            request_at(member_ % U, member_ < U ? lanes_ * kChunk : UINT32_MAX);
    }

    static __device__ char *warp_memory()
    {
        extern __shared__ uint4 row_buffers[];
        return reinterpret_cast<char *>(row_buffers) + threadIdx.x / kWarp * kWarpBytes;
    }

    template <class T>
    __device__ char *team_lines() const
    {
        unsigned team = lane_number() >> (__ffs(int(lanes_)) - 1);
        return warp_memory() + team * unsigned(lanes_ * V * sizeof(T) + kChunk);
    }

    __device__ A *weights() const
    {
        return reinterpret_cast<A *>(warp_memory() + U * kLineBytes) + (lane_number() - member_);
    }

    unsigned lanes_, member_;
    uint32_t first_column_;
    uint32_t leads_ = 0; // How far each row begins from the start of its first chunk.
};

} // namespace gr
