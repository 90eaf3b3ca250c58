// What all kernels share: how they start, warp and block primitives, and how they report bad data.
#pragma once

#include "kernels/cuda/core/program.h"

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace gr {

using LaunchContext = gr_cuda_launch_context;

constexpr unsigned kWarp = 32;
constexpr unsigned kSector = 32; // The least that is read from memory, in bytes.
constexpr unsigned kAllLanes = 0xffffffff;

// These two hide CUDA's overloads. They are constexpr, and refuse to mix types.
template <class T>
__host__ __device__ constexpr T min(T a, T b)
{
    return b < a ? b : a;
}

template <class T>
__host__ __device__ constexpr T max(T a, T b)
{
    return a < b ? b : a;
}

__host__ __device__ constexpr uint64_t divide_up(uint64_t a, uint64_t b)
{
    return (a + b - 1) / b;
}

__host__ __device__ constexpr uint64_t round_up(uint64_t value, uint64_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

// For __launch_bounds__: `wanted` blocks, or as many as an SM of the target architecture can run.
constexpr int blocks_per_sm(unsigned threads, unsigned wanted)
{
#if __CUDA_ARCH__ >= 800
    return int(min(wanted, 1536 / threads));
#else
    return int(min(wanted, 1024 / threads));
#endif
}

// Programmatic dependent launch (PDL), on sm_90 and later, starts a kernel while the one before it
// still runs, which hides most of a launch's latency. A kernel must call pdl_wait() before it
// touches memory that an earlier kernel may use. That returns once the previous kernel has ended.
__device__ inline void pdl_wait()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start, once every block of this one has called this or has ended.
__device__ inline void pdl_launch_dependents()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ inline bool abort_flag_is_clear(const LaunchContext &context)
{
    return !context.abort_flag || !*context.abort_flag;
}

enum class Start : uint8_t {
    kUsual,
    kHoldingDependents, // The kernel calls pdl_launch_dependents() itself.
    kEarly // The kernel calls pdl_wait() itself, and only reads its job's inputs before that.
};

// The start of a kernel. It waits for the previous kernel, and returns false if an earlier step of
// the chain has failed, in which case the kernel must do nothing.
//
// The first read of a kernel's parameters misses the constant cache, which costs a short kernel a
// quarter of its time (H200). This function therefore reads them before it waits. The branch on
// `context.zero` is never taken, and is there to stop the compiler from moving the reads after the
// wait.
template <class Args>
__device__ __forceinline__ bool begin_kernel(const LaunchContext &context, const Args &args,
                                             Start start = Start::kUsual)
{
    auto words = uint32_t(reinterpret_cast<uintptr_t>(context.abort_flag));
#pragma unroll
    for (size_t at = 0; at < sizeof args; at += 32) {
        uint32_t word;
        memcpy(&word, reinterpret_cast<const char *>(&args) + at, sizeof word);
        words |= word;
    }
    if (words & context.zero)
        return false;
    if (start != Start::kEarly)
        pdl_wait();
    if (start != Start::kHoldingDependents)
        pdl_launch_dependents();
    return abort_flag_is_clear(context);
}

// Prefetches memory into the L2 cache. The whole block must call it, with a valid range whose
// address and size are multiples of 16. The L2 cache is coherent, so this is safe even before
// pdl_wait().
__device__ inline void prefetch([[maybe_unused]] const LaunchContext &context, const char *data,
                                unsigned bytes)
{
#if __CUDA_ARCH__ >= 900
    if (!context.portable) {
        if (threadIdx.x == 0)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(data), "r"(bytes));
        return;
    }
#endif
    for (unsigned at = threadIdx.x * 64; at < bytes; at += blockDim.x * 64)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(data + at));
}

// An atomic add that returns nothing. In a kernel that contains a fence, the compiler turns
// atomicAdd() into an instruction that waits for a reply, which runs at 70% of the rate of `red`
// (H200).
#define GR_DEFINE_ADD(type, name, constraint)                                                      \
    __device__ inline void add_in_global(type *sum, type value) /* NOLINT(*-macro-parentheses) */  \
    {                                                                                              \
        asm volatile("red.global.add." name " [%0], %1;" ::"l"(sum), constraint(value));           \
    }
GR_DEFINE_ADD(float, "f32", "f")
GR_DEFINE_ADD(double, "f64", "d")
GR_DEFINE_ADD(uint32_t, "u32", "r")
GR_DEFINE_ADD(int32_t, "s32", "r")
GR_DEFINE_ADD(int64_t, "u64", "l")
#undef GR_DEFINE_ADD

// The block's number within the whole launch. Kernels use this in place of blockIdx.x, because a
// launch may have been cut into parts.
__device__ inline uint32_t block_number(const LaunchContext &context)
{
    return context.first_block + blockIdx.x;
}

__device__ inline uint64_t thread_number(const LaunchContext &context)
{
    return uint64_t{block_number(context)} * blockDim.x + threadIdx.x;
}

__device__ inline unsigned lane_number()
{
    return threadIdx.x % kWarp;
}

// Applies a 32-bit shuffle to each word of a value.
template <class T, class Shuffle>
__device__ inline T shuffle_words(const T &value, Shuffle shuffle)
{
    unsigned words[sizeof(T) / 4];
    static_assert(sizeof words == sizeof(T));
    memcpy(words, &value, sizeof words);
#pragma unroll
    for (unsigned &word : words)
        word = shuffle(word);
    T result;
    memcpy(&result, words, sizeof words);
    return result;
}

template <class T>
__device__ inline T shuffle_from(const T &value, unsigned lane, unsigned of = kWarp)
{
    return shuffle_words(value,
                         [=](unsigned word) { return __shfl_sync(kAllLanes, word, lane, of); });
}

template <class T>
__device__ inline T shuffle_up(const T &value, unsigned lanes)
{
    return shuffle_words(value,
                         [=](unsigned word) { return __shfl_up_sync(kAllLanes, word, lanes); });
}

template <class T>
__device__ inline T shuffle_down(const T &value, unsigned lanes)
{
    return shuffle_words(value,
                         [=](unsigned word) { return __shfl_down_sync(kAllLanes, word, lanes); });
}

template <class T, class Combine>
__device__ inline T warp_inclusive_scan(T value, Combine combine)
{
#pragma unroll
    for (unsigned step = 1; step < kWarp; step *= 2) {
        T earlier = shuffle_up(value, step);
        if (lane_number() >= step)
            value = combine(earlier, value);
    }
    return value;
}

// Returns the sum of `value` over the block's earlier threads, and sets `total` to the sum over all
// of them. `warp_sums` is shared memory with one element for each warp, and may be reused after the
// caller's next barrier.
template <class T>
__device__ inline T block_exclusive_sum(T value, T *warp_sums, T &total)
{
    auto add = [](T a, T b) { return a + b; };
    T inclusive = warp_inclusive_scan(value, add);
    if (blockDim.x == kWarp) {
        total = shuffle_from(inclusive, kWarp - 1);
        return inclusive - value;
    }
    if (lane_number() == kWarp - 1)
        warp_sums[threadIdx.x / kWarp] = inclusive;
    __syncthreads();
    T own = lane_number() < blockDim.x / kWarp ? warp_sums[lane_number()] : 0;
    T warps = warp_inclusive_scan(own, add);
    total = shuffle_from(warps, kWarp - 1);
    return shuffle_from(warps - own, threadIdx.x / kWarp) + inclusive - value;
}

// Seals the recorded fault, if there is one, so that no later report replaces it. A job does this
// before its first report, which is how an earlier job's fault survives it.
__device__ inline void seal_fault(const LaunchContext &context)
{
    context.fault->open = 0;
}

// Ranks the faults of one job, of which the lowest is reported. A fault in `gather`, an absent id
// and a row that cannot be quantised rank after a fault in any other array, and faults within an
// array rank by position.
__host__ __device__ constexpr uint64_t fault_rank(uint32_t code, uint64_t position)
{
    bool is_later = code == GPUREDUCE_FAULT_GATHER || code == GPUREDUCE_FAULT_ABSENT ||
                    code == GPUREDUCE_FAULT_UNQUANTISABLE;
    return uint64_t{is_later} << 63 | position;
}

// Records bad data in the fault. A fault that is already there is replaced only if it has not been
// sealed and has a higher rank.
__device__ inline void report(const LaunchContext &context, uint32_t code, uint64_t position,
                              int64_t value, int64_t bound)
{
    if (context.failed && context.failed != &context.fault->code)
        atomicMax(context.failed, code);

    volatile gpureduce_fault *fault = context.fault;
    auto comes_first = [&] {
        uint32_t held = fault->code;
        return !held ||
               (fault->open && fault_rank(code, position) < fault_rank(held, fault->position));
    };
    // A thread whose fault would not be kept leaves without taking the lock, so even an array of
    // nothing but bad values ends quickly.
    for (bool waiting = true; waiting && comes_first();) {
        if (atomicCAS(&context.fault->lock, 0, 1) != 0) {
            __nanosleep(500);
            continue;
        }
        __threadfence();
        if (comes_first()) {
            fault->position = position;
            fault->value = value;
            fault->bound = bound;
            fault->open = 1;
            __threadfence();
            fault->code = code;
        }
        __threadfence();
        atomicExch(&context.fault->lock, 0);
        waiting = false;
    }
}

// The first out-of-range value that a thread has met in one array. The thread reports it once,
// after its loop, which keeps the fault's lock out of hot code.
struct FirstBadIndex {
    uint64_t position = UINT64_MAX;
    int64_t value = 0;

    // Returns whether `index`, found at position `at`, lies in [0, bound), and remembers it if not.
    __device__ bool check(int64_t index, uint64_t bound, uint64_t at)
    {
        if (uint64_t(index) < bound)
            return true;
        if (at < position) {
            position = at;
            value = index;
        }
        return false;
    }

    __device__ bool found() const { return position != UINT64_MAX; }

    // Reports the bad value, if there was one. A `code` of 0 means that the job skips bad values.
    __device__ void report_as(const LaunchContext &context, uint32_t code, uint64_t bound) const
    {
        if (code && found())
            report(context, code, position, value, int64_t(bound));
    }
};

} // namespace gr
