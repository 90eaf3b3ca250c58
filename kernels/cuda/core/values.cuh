// Arrays whose element type is known only at run time.
//
// Kernels are compiled for the type that they compute in (float, double or int64_t), and branch on
// the stored type once for each batch of loads. That makes one kernel serve every type that widens
// to it, at no cost that a memory-bound kernel can measure.
#pragma once

#include "kernels/cuda/core/device.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace gr {

struct Values {
    void *data;
    gpureduce_dtype dtype;
    bool on_host;

    __host__ __device__ explicit operator bool() const { return dtype != GPUREDUCE_NONE; }

    // The cost of moving so many elements, in the units of gr_cuda_launch::cost.
    uint64_t cost(uint64_t elements) const
    {
        return *this ? elements * gr_dtype_size(dtype) * (on_host ? GR_CUDA_HOST_COST : 1) : 0;
    }

    // The same for rows that are looked up at random. Each costs at least a memory sector, however
    // narrow it is.
    uint64_t lookup_cost(uint64_t rows, uint64_t cols) const
    {
        return cost(rows * max<uint64_t>(cols, 8));
    }

    // Whether the array is aligned so that each pack of `width` elements can move in vector
    // accesses.
    bool allows_packs(unsigned width) const
    {
        return reinterpret_cast<uintptr_t>(data) % min(16U, width * gr_dtype_size(dtype)) == 0;
    }
};

template <class A>
constexpr gpureduce_dtype kDtypeOf = std::is_same_v<A, float>    ? GPUREDUCE_F32
                                     : std::is_same_v<A, double> ? GPUREDUCE_F64
                                                                 : GPUREDUCE_I64;

// V neighbouring elements that are loaded or stored together, as a vector.
template <class T, int V>
struct alignas(min<size_t>(16, V * sizeof(T))) Pack {
    T at[V];
};

// The same bytes as whole words. The compiler moves a pack of a 16-bit type one element at a time,
// or takes it apart before it issues the next load, unless it is moved as these.
template <class P>
using WordsOf = std::conditional_t<sizeof(P) % 4 == 0, Pack<uint32_t, (sizeof(P) + 3) / 4>, P>;

template <class To, class From>
__device__ __forceinline__ To same_bits(const From &from)
{
    To to;
    static_assert(sizeof to == sizeof from);
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class To, class From>
__device__ inline To convert(From value)
{
    constexpr bool from_half = std::is_same_v<From, __half> || std::is_same_v<From, __nv_bfloat16>;
    if constexpr (std::is_same_v<To, From>)
        return value;
    else if constexpr (from_half)
        return To(float(value));
    // This saturates, so the identities of min and max stay extreme.
    else if constexpr (std::is_same_v<To, int32_t>)
        return To(max<From>(INT32_MIN, min<From>(INT32_MAX, value)));
    else
        return To(value);
}

// The C++ type in which each type of number is stored.
template <gpureduce_dtype>
struct StoredAs;
#define GR_STORED_AS(NAME, T)                                                                      \
    template <>                                                                                    \
    struct StoredAs<GPUREDUCE_##NAME> {                                                            \
        using Type = T;                                                                            \
    }
GR_STORED_AS(F32, float);
GR_STORED_AS(F64, double);
GR_STORED_AS(F16, __half);
GR_STORED_AS(BF16, __nv_bfloat16);
GR_STORED_AS(I32, int32_t);
GR_STORED_AS(I64, int64_t);
#undef GR_STORED_AS

// The types that an array may have. The last is taken without a test.
template <gpureduce_dtype kFirst, gpureduce_dtype... kRest>
struct DtypeSet {
    static __host__ __device__ constexpr bool has(gpureduce_dtype dtype)
    {
        return ((dtype == kFirst) || ... || (dtype == kRest));
    }

    template <class Use>
    static __device__ __forceinline__ void with_pointer(const Values &values, Use &use)
    {
        if (sizeof...(kRest) == 0 || values.dtype == kFirst)
            use(static_cast<typename StoredAs<kFirst>::Type *>(values.data));
        else if constexpr (sizeof...(kRest) != 0)
            DtypeSet<kRest...>::with_pointer(values, use);
    }
};

// The types that a kernel may meet if it computes in f32, i64 or f64. Only var and std compute the
// narrower floats as f64, and they go an element at a time.
using DtypesOfF32 = DtypeSet<GPUREDUCE_F32, GPUREDUCE_F16, GPUREDUCE_BF16>;
using HalfDtypes = DtypeSet<GPUREDUCE_F16, GPUREDUCE_BF16>;
using DtypesOfI64 = DtypeSet<GPUREDUCE_I32, GPUREDUCE_I64>;
using DtypesOfF64 = DtypeSet<GPUREDUCE_I32, GPUREDUCE_I64, GPUREDUCE_F64>;
using AllDtypes = DtypeSet<GPUREDUCE_I32, GPUREDUCE_I64, GPUREDUCE_F64, GPUREDUCE_F32,
                           GPUREDUCE_F16, GPUREDUCE_BF16>;

constexpr bool kernels_can_read(gpureduce_dtype dtype, gpureduce_dtype arithmetic)
{
    bool in_own_set = arithmetic == GPUREDUCE_F32 ? DtypesOfF32::has(dtype)
                      : arithmetic == GPUREDUCE_F64
                          ? DtypesOfF64::has(dtype)
                          : DtypesOfI64::has(dtype) && DtypesOfF64::has(dtype);
    return arithmetic == GPUREDUCE_NONE || (in_own_set && AllDtypes::has(dtype));
}

#define GR_CHECK(NAME, word, size, ARITHMETIC)                                                     \
    static_assert(kernels_can_read(GPUREDUCE_##NAME, GPUREDUCE_##ARITHMETIC),                      \
                  "the sets above lack " #NAME);
GR_DTYPES(GR_CHECK)
#undef GR_CHECK

// Calls `use` with a pointer of the stored type. A is the type that the kernel computes in, and V
// is the width of its packs.
template <class A, int V, class Use>
__device__ __forceinline__ void with_pointer(const Values &values, Use use)
{
    if constexpr (std::is_same_v<A, float>)
        DtypesOfF32::with_pointer(values, use);
    else if constexpr (std::is_same_v<A, int64_t>)
        DtypesOfI64::with_pointer(values, use);
    else
        std::conditional_t<V == 1, AllDtypes, DtypesOfF64>::with_pointer(values, use);
}

// Loads U packs of V elements. v[u][j] becomes element at(u, j) if has(u, j), and zero otherwise.
// All loads are issued before the first result is used. `packed` promises that each pack is
// contiguous, aligned, and either wholly present or wholly absent.
template <class A, int U, int V, class At, class Has>
__device__ __forceinline__ void load(const Values &values, bool packed, At at, Has has,
                                     A (&v)[U][V])
{
    with_pointer<A, V>(values, [&](auto *data) {
        using P = Pack<std::remove_pointer_t<decltype(data)>, V>;
        using Words = std::conditional_t<sizeof *data == 2, WordsOf<P>, P>;
        Words words[U] = {};
        if (V == 1 || packed) {
#pragma unroll
            for (int u = 0; u < U; u++)
                if (has(u, 0))
                    words[u] = *reinterpret_cast<const Words *>(data + at(u, 0));
        } else {
            P raw[U] = {};
#pragma unroll
            for (int i = 0; i < U * V; i++)
                if (has(i / V, i % V))
                    raw[i / V].at[i % V] = data[at(i / V, i % V)];
#pragma unroll
            for (int u = 0; u < U; u++)
                words[u] = same_bits<Words>(raw[u]);
        }
#pragma unroll
        for (int i = 0; i < U * V; i++)
            v[i / V][i % V] = convert<A>(same_bits<P>(words[i / V]).at[i % V]);
    });
}

// With `kStreaming`, the store is marked to be evicted from the cache first. The compiler would
// store a pack of a 16-bit type one element at a time, so those stores are spelled out too.
template <bool kStreaming, class P>
__device__ __forceinline__ void store_pack(P *address, const P &pack)
{
    constexpr bool kIsHalves = sizeof pack.at[0] == 2;
    uint32_t w[4] = {};
    memcpy(w, &pack, min(sizeof pack, sizeof w));
#define GR_STORE_AS(how, what)                                                                     \
    asm volatile("st.global." how " [%0], " what ";" ::"l"(address), "r"(w[0]), "r"(w[1]),         \
                 "r"(w[2]), "r"(w[3])                                                              \
                 : "memory")
    // NOLINTBEGIN(bugprone-branch-clone): the check does not read asm
    if constexpr (sizeof pack == 16 && kStreaming)
        GR_STORE_AS("cs.v4.u32", "{%1, %2, %3, %4}");
    else if constexpr (sizeof pack == 16 && kIsHalves)
        GR_STORE_AS("v4.u32", "{%1, %2, %3, %4}");
    else if constexpr (sizeof pack == 8 && kIsHalves)
        GR_STORE_AS("v2.u32", "{%1, %2}");
    else
        *address = pack;
        // NOLINTEND(bugprone-branch-clone)
#undef GR_STORE_AS
}

// The inverse of load(), with the same parameters.
template <bool kStreaming = false, class A, int U, int V, class At, class Has>
__device__ __forceinline__ void store(const Values &values, bool packed, At at, Has has,
                                      const A (&v)[U][V])
{
    with_pointer<A, V>(values, [&](auto *data) {
        using T = std::remove_pointer_t<decltype(data)>;
#pragma unroll
        for (int u = 0; u < U; u++) {
            Pack<T, V> raw;
#pragma unroll
            for (int j = 0; j < V; j++)
                raw.at[j] = convert<T>(v[u][j]);
            if (V == 1 || packed) {
                if (has(u, 0))
                    store_pack<kStreaming>(reinterpret_cast<Pack<T, V> *>(data + at(u, 0)), raw);
            } else {
#pragma unroll
                for (int j = 0; j < V; j++)
                    if (has(u, j))
                        data[at(u, j)] = raw.at[j];
            }
        }
    });
}

// Loads a pack from global memory if `wanted`, and returns zeros otherwise. It is one predicated
// instruction, because the compiler would turn an `if` into a branch around the load and its use,
// and so wait for each load of a batch in turn. With `kStreaming`, the data is marked to be evicted
// from the cache first.
template <class T, int V, bool kStreaming = false>
__device__ __forceinline__ Pack<T, V> load_if(bool wanted, const T *address)
{
    Pack<T, V> pack;
    uint32_t w[4] = {};
#define GR_LOAD_AS(what)                                                                           \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; @p ld.global." what ", [%5]; }"            \
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])                                  \
                 : "r"(unsigned{wanted}), "l"(address))
#define GR_LOAD_IF(size, what)                                                                     \
    if constexpr (sizeof pack == (size) && kStreaming)                                             \
        GR_LOAD_AS("cs." what);                                                                    \
    else if constexpr (sizeof pack == (size))                                                      \
    GR_LOAD_AS(what)
    // NOLINTBEGIN(bugprone-branch-clone): the check does not read asm
    GR_LOAD_IF(16, "v4.u32 {%0, %1, %2, %3}");
    GR_LOAD_IF(8, "v2.u32 {%0, %1}");
    GR_LOAD_IF(4, "u32 %0");
    GR_LOAD_IF(2, "u16 %0");
    // NOLINTEND(bugprone-branch-clone)
#undef GR_LOAD_IF
#undef GR_LOAD_AS
    memcpy(&pack, w, sizeof pack);
    return pack;
}

// A `has` argument for a tile in which every element is present, which saves the comparisons.
struct Always {
    template <class... Any>
    __device__ constexpr bool operator()(Any...) const
    {
        return true;
    }
};

// Loads U single elements. v[u] becomes element at(u) if has(u), and zero otherwise.
template <class A, int U, class At, class Has>
__device__ __forceinline__ void load_each(const Values &values, At at, Has has, A (&v)[U])
{
    A packs[U][1];
    load(
        values, true, [&](int u, int) { return at(u); }, [&](int u, int) { return has(u); }, packs);
#pragma unroll
    for (int u = 0; u < U; u++)
        v[u] = packs[u][0];
}

template <class A>
__device__ __forceinline__ A load_one(const Values &values, uint64_t at)
{
    A value{};
    with_pointer<A, 1>(values, [&](auto *data) { value = convert<A>(data[at]); });
    return value;
}

template <class A>
__device__ __forceinline__ void store_one(const Values &values, uint64_t at, A value)
{
    with_pointer<A, 1>(values, [&](auto *data) {
        data[at] = convert<std::remove_pointer_t<decltype(data)>>(value);
    });
}

} // namespace gr
