/* bench-cuda-peer SEED WORK [ELEMENTS]: a worker with a CUDA context of its own.
 *
 *   context  only creates the context
 *   sum      launches a graph of one kernel that reads and writes pinned memory, and waits
 *   copy     copies pinned memory to the device
 *   busy     keeps the whole GPU's memory busy for over a millisecond, as a training step would
 */
#include "tests/bench/requests/problem.h"
#include "tests/bench/requests/worker.h"

#include <cuda_runtime.h>
#include <string.h>

#define REQUIRE(call)                                                                              \
    do {                                                                                           \
        cudaError_t error_ = (call);                                                               \
        if (error_ != cudaSuccess)                                                                 \
            gr_worker_fail("%s: %s", #call, cudaGetErrorString(error_));                           \
    } while (0)

namespace {

enum class Work { context, sum, copy, busy };

constexpr unsigned sum_threads = 1024;
constexpr unsigned busy_vectors = 1 << 24;
constexpr unsigned busy_passes = 8;

Work work;
gr_problem problem;
cudaStream_t stream;
cudaGraphExec_t graph;
void *device_memory;
unsigned *passes_seen, passes_made;

__device__ float warp_sum(float value)
{
    for (int step = 16; step > 0; step /= 2)
        value += __shfl_xor_sync(~0U, value, step);
    return value;
}

__global__ void __launch_bounds__(sum_threads) sum(const float4 *x, unsigned vectors, float *out)
{
    __shared__ float warps[sum_threads / 32];
    float total = 0;
    for (unsigned i = threadIdx.x; i < vectors; i += sum_threads) {
        float4 four = x[i];
        total += (four.x + four.y) + (four.z + four.w);
    }
    total = warp_sum(total);
    if (threadIdx.x % 32 == 0)
        warps[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x >= 32)
        return;
    total = warp_sum(warps[threadIdx.x]);
    if (threadIdx.x == 0)
        *out = total;
}

__global__ void count_pass(uint4 *counters, unsigned *seen)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    uint4 old = counters[i];
    counters[i] = make_uint4(old.x + 1, old.y + 3, old.z + 5, old.w + i);
    if (i == busy_vectors - 1)
        *seen = old.x + 1;
}

void *allocate_pinned(void *, size_t bytes)
{
    void *memory = nullptr;
    REQUIRE(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped));
    return memory;
}

void capture()
{
    const gpureduce_job &job = problem.job;
    cudaGraph_t captured = nullptr;
    REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (work == Work::sum)
        sum<<<1, sum_threads, 0, stream>>>(static_cast<float4 *>(job.x.data), job.x.rows / 4,
                                           static_cast<float *>(job.out.data));
    for (unsigned pass = 0; work == Work::busy && pass < busy_passes; pass++)
        count_pass<<<busy_vectors / 256, 256, 0, stream>>>(static_cast<uint4 *>(device_memory),
                                                           passes_seen);
    REQUIRE(cudaGetLastError());
    REQUIRE(cudaStreamEndCapture(stream, &captured));
    REQUIRE(cudaGraphInstantiate(&graph, captured, 0));
}

bool reads_host_data()
{
    return work == Work::sum || work == Work::copy;
}

Work find_work(const char *name)
{
    const char *const names[] = {"context", "sum", "copy", "busy"};
    for (int i = 0; i < 4; i++)
        if (strcmp(name, names[i]) == 0)
            return static_cast<Work>(i);
    gr_worker_fail("the work is %s, but it must be context, sum, copy or busy", name);
}

} // namespace

void gr_workload_open(int count, char **arguments)
{
    if (count >= 2)
        work = find_work(arguments[1]);
    if (count != (reads_host_data() ? 3 : 2))
        gr_worker_fail("usage: bench-cuda-peer SEED context|busy, or SEED sum|copy ELEMENTS");
    REQUIRE(cudaFree(nullptr));
    if (work == Work::context)
        return;
    REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    if (reads_host_data())
        gr_problem_open(&problem, "sum", gr_worker_count(arguments[2]),
                        gr_worker_count(arguments[0]), allocate_pinned, nullptr);
    if (work == Work::copy) {
        REQUIRE(cudaMalloc(&device_memory, gr_problem_bytes(&problem.job.x)));
        return;
    }
    if (work == Work::busy) {
        passes_seen = static_cast<unsigned *>(allocate_pinned(nullptr, sizeof *passes_seen));
        REQUIRE(cudaMalloc(&device_memory, busy_vectors * sizeof(uint4)));
        REQUIRE(cudaMemsetAsync(device_memory, 0, busy_vectors * sizeof(uint4), stream));
    }
    capture();
}

void gr_workload_vary()
{
    if (reads_host_data())
        gr_problem_vary(&problem);
    passes_made += busy_passes;
}

void gr_workload_request()
{
    const gpureduce_array &x = problem.job.x;
    if (work == Work::context)
        return;
    if (work == Work::copy)
        REQUIRE(cudaMemcpyAsync(device_memory, x.data, gr_problem_bytes(&x), cudaMemcpyHostToDevice,
                                stream));
    else
        REQUIRE(cudaGraphLaunch(graph, stream));
    REQUIRE(cudaStreamSynchronize(stream));
}

bool gr_workload_is_right()
{
    if (work == Work::copy) {
        float copied = 0;
        REQUIRE(cudaMemcpy(&copied, static_cast<float *>(device_memory) + problem.changed,
                           sizeof copied, cudaMemcpyDeviceToHost));
        return copied == static_cast<float *>(problem.job.x.data)[problem.changed];
    }
    if (work == Work::busy)
        return *passes_seen == passes_made;
    return work == Work::context || gr_problem_is_solved(&problem);
}

void gr_workload_close() {}
