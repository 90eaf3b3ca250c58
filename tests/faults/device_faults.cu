#include "tests/faults/device_faults.h"

#include <cstdio>
#include <unistd.h>

namespace {

constexpr int block_threads = 256;
constexpr int start_delay_us = 200000; // lets the persistent kernel exit and ours take its SMs

__device__ unsigned long long began_ns;

__device__ unsigned long long now_ns()
{
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void store(int *nowhere)
{
    *nowhere = 1;
}

// All blocks share one deadline, so a block that had to wait for an SM ends as soon as it starts.
__global__ void linger()
{
    atomicCAS(&began_ns, 0ULL, now_ns());
    unsigned long long deadline = atomicAdd(&began_ns, 0ULL) + GR_OCCUPY_MS * 1000000ULL;
    while (now_ns() < deadline)
        __nanosleep(100000);
}

cudaStream_t new_stream()
{
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    return stream;
}

} // namespace

void gr_gpu_misaddress(void)
{
    cudaStream_t stream = new_stream();
    store<<<1, 1, 0, stream>>>(nullptr);
    fprintf(stderr, "device fault: the store gave %s\n",
            cudaGetErrorName(cudaStreamSynchronize(stream)));
}

void gr_gpu_occupy(void)
{
    int device = 0;
    int processors = 0;
    int threads = 0;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
    cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, device);
    cudaStream_t stream = new_stream();
    linger<<<2 * processors *(threads / block_threads), block_threads, 0, stream>>>();
    usleep(start_delay_us);
    fprintf(stderr, "device fault: the occupying kernel is at %s\n",
            cudaGetErrorName(cudaStreamQuery(stream)));
}
