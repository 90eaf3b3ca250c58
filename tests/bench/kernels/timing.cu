/* The card, its memory, and the clocks: events around direct calls, and around graph replays. */
#include "tests/bench/kernels/bench.cuh"

#include <cuda_profiler_api.h>
#include <stdio.h>

cudaStream_t gr_bench_stream;

namespace {
constexpr uint64_t most_replays = 64;
cudaEvent_t events[most_replays + 1];
} // namespace

extern "C" GPUREDUCE_API const char *bench_error_text(cudaError_t error)
{
    cudaGetLastError(); /* or the next launch would report it again */
    return cudaGetErrorString(error);
}

/* `facts` gets the stream, the cache's size, and the runtime's and the driver's versions. */
BENCH_API bench_open(char *name, uint64_t name_bytes, uint64_t *facts)
{
    cudaDeviceProp card;
    int driver = 0;
    BENCH_TRY(cudaGetDeviceProperties(&card, 0));
    BENCH_TRY(cudaDriverGetVersion(&driver));
    BENCH_TRY(cudaStreamCreateWithFlags(&gr_bench_stream, cudaStreamNonBlocking));
    for (cudaEvent_t &event : events)
        BENCH_TRY(cudaEventCreate(&event));
    snprintf(name, name_bytes, "%s", card.name);
    facts[0] = reinterpret_cast<uintptr_t>(gr_bench_stream);
    facts[1] = card.l2CacheSize;
    facts[2] = CUDART_VERSION;
    facts[3] = driver;
    return cudaSuccess;
}

BENCH_API bench_allocate(void **memory, uint64_t bytes)
{
    return cudaMalloc(memory, bytes);
}

BENCH_API bench_free(void *memory)
{
    return cudaFree(memory);
}

BENCH_API bench_set(void *memory, uint64_t byte, uint64_t bytes)
{
    return cudaMemsetAsync(memory, static_cast<int>(byte), bytes, gr_bench_stream);
}

BENCH_API bench_copy(void *to, const void *from, uint64_t bytes)
{
    return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gr_bench_stream);
}

BENCH_API bench_wait()
{
    return cudaStreamSynchronize(gr_bench_stream);
}

BENCH_API bench_profile(uint64_t on)
{
    return on ? cudaProfilerStart() : cudaProfilerStop();
}

BENCH_API bench_start_clock()
{
    return cudaEventRecord(events[0], gr_bench_stream);
}

BENCH_API bench_stop_clock(float *ms)
{
    BENCH_TRY(cudaEventRecord(events[1], gr_bench_stream));
    BENCH_TRY(cudaEventSynchronize(events[1]));
    return cudaEventElapsedTime(ms, events[0], events[1]);
}

/* Relaxed, so that a peer's allocator may still go to the driver. */
BENCH_API bench_begin_graph()
{
    return cudaStreamBeginCapture(gr_bench_stream, cudaStreamCaptureModeRelaxed);
}

BENCH_API bench_end_graph(cudaGraphExec_t *executable)
{
    cudaGraph_t graph = nullptr;
    BENCH_TRY(cudaStreamEndCapture(gr_bench_stream, &graph));
    cudaError_t error = cudaGraphInstantiate(executable, graph, 0);
    cudaGraphDestroy(graph);
    return error;
}

BENCH_API bench_free_graph(cudaGraphExec_t executable)
{
    return cudaGraphExecDestroy(executable);
}

/* An untimed replay goes first: it warms up, and lets the host queue the others ahead of the GPU.
 */
BENCH_API bench_replay(cudaGraphExec_t executable, uint64_t replays, float *ms)
{
    if (replays > most_replays)
        return cudaErrorInvalidValue;
    for (uint64_t i = 0; i <= replays; i++) {
        BENCH_TRY(cudaGraphLaunch(executable, gr_bench_stream));
        BENCH_TRY(cudaEventRecord(events[i], gr_bench_stream));
    }
    BENCH_TRY(cudaStreamSynchronize(gr_bench_stream));
    for (uint64_t i = 0; i < replays; i++)
        BENCH_TRY(cudaEventElapsedTime(&ms[i], events[i], events[i + 1]));
    return cudaSuccess;
}
