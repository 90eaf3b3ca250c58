// How the kernels of the partitioned scatter sum read their entries.
#pragma once

#include "kernels/cuda/scatter/partitioned_args.cuh"

namespace gr::partitioned {

// A thread's share of a piece, which is the kSize entries that a block of kThreads takes at a time.
template <class T, int W, unsigned kThreads, int kEach>
struct Fragment {
    static constexpr int U = kEach;
    static constexpr unsigned kSize = U * kThreads;

    uint32_t group[U];
    T v[U][W];

    static __device__ bool has(int u, uint32_t count)
    {
        return int(u * kThreads) < int(count - threadIdx.x);
    }

    // Starts to read up to `count` entries from `first` on.
    template <class Index, bool kStreaming>
    __device__ __forceinline__ void fetch(const PartitionedArgs &args, uint32_t first,
                                          uint32_t count)
    {
        const Index *index = static_cast<const Index *>(args.index.data) + first + threadIdx.x;
        std::make_unsigned_t<Index> named[U];
#pragma unroll
        for (int u = 0; u < U; u++)
            named[u] = load_if<Index, 1, kStreaming>(has(u, count), index + u * kThreads).at[0];
        auto read = [&](auto *x) {
            using Stored = std::remove_pointer_t<decltype(x)>;
            constexpr bool kStreamsX = kStreaming && W == 1;
            x += (uint64_t{first} + threadIdx.x) * W;
            Stored raw[U * W];
#pragma unroll
            for (int i = 0; i < U * W; i++)
                raw[i] = load_if<Stored, 1, kStreamsX>(has(i / W, count),
                                                       x + i / W * kThreads * W + i % W)
                             .at[0];
#pragma unroll
            for (int i = 0; i < U * W; i++)
                v[i / W][i % W] = convert<T>(raw[i]);
        };
        if constexpr (std::is_same_v<T, float>) {
            DtypesOfF32::with_pointer(args.x, read);
        } else if (!std::is_same_v<T, int32_t> || args.x) {
            read(static_cast<T *>(args.x.data));
        } else { // A scatter without values counts its entries.
#pragma unroll
            for (auto &row : v)
                row[0] = 1;
        }
#pragma unroll
        for (int u = 0; u < U; u++)
            group[u] = named[u] < kNoGroup ? uint32_t(named[u]) : kNoGroup;
    }

    // Gives kNoGroup to the entries that are absent or bad. It returns the first bad one, or
    // UINT32_MAX if there is none.
    __device__ __forceinline__ uint32_t check(const PartitionedArgs &args, uint32_t first,
                                              uint32_t count)
    {
        uint32_t first_bad = UINT32_MAX;
        uint32_t highest = 0;
#pragma unroll
        for (uint32_t each : group)
            highest = max(highest, each);
        if (count >= kSize && highest < args.groups)
            return first_bad;
#pragma unroll
        for (int u = 0; u < U; u++) {
            bool good = has(u, count) && group[u] < args.groups;
            if (has(u, count) && !good)
                first_bad = min(first_bad, first + u * kThreads + threadIdx.x);
            group[u] = good ? group[u] : kNoGroup;
        }
        return first_bad;
    }

    // Adds an entry straight to its group's sums, by atomics.
    __device__ __forceinline__ void add_directly(const LaunchContext &context,
                                                 const PartitionedArgs &args, int u) const
    {
        SumOf<T> row[W];
#pragma unroll
        for (int j = 0; j < W; j++)
            row[j] = v[u][j];
        add_pack_in_global(context, args.has_packed_sums(),
                           static_cast<SumOf<T> *>(args.sums) + group[u] * W, row);
    }
};

__device__ inline void report_bad_index(const LaunchContext &context, const PartitionedArgs &args,
                                        uint32_t first_bad)
{
    if (first_bad != UINT32_MAX && args.index_fault)
        report(context, args.index_fault, first_bad, load_one<int64_t>(args.index, first_bad),
               args.groups);
}

} // namespace gr::partitioned
