/* Device memory that a client with a CUDA context of its own shares with the daemon. */
#include "proto/transport/socket.h"
#include "tests/conformance/fixture.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The shared memory opens with the i32 values 1 to COUNT, and has room for as many i64 after. */
enum { COUNT = 1 << 18, VALUE_BYTES = 4 * COUNT, BYTES = 4 << 20 };

#define CUDA(call) require((int)(call), #call)
/* The driver's functions are looked up, so that this program links where there is no driver. */
#define DRIVER(name, ...)                                                                          \
    require((int)((__typeof__(&(name)))entry_point(#name))(__VA_ARGS__), #name)

typedef struct exported {
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    int fd;
} exported;

static int orphan_fd = -1; /* of memory whose exporter has exited */

static void require(int error, const char *call)
{
    if (error)
        errx(1, "%s gave CUDA error %d", call, error);
}

static void *entry_point(const char *name)
{
    void *function = NULL;
#if CUDART_VERSION >= 12050
    CUDA(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, NULL));
#else
    CUDA(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, NULL));
#endif
    if (!function)
        errx(1, "the driver has no %s", name);
    return function;
}

static void write_values(void *device)
{
    int32_t *values = gr_must_allocate(COUNT, sizeof *values);
    for (int32_t i = 0; i < COUNT; i++)
        values[i] = i + 1;
    CUDA(cudaMemcpy(device, values, VALUE_BYTES, cudaMemcpyHostToDevice));
    CUDA(cudaDeviceSynchronize());
    free(values);
}

static exported export_memory(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    exported memory = {0};
    CUDA(cudaSetDevice(0));
    DRIVER(cuMemCreate, &memory.handle, BYTES, &properties, 0);
    DRIVER(cuMemAddressReserve, &memory.address, BYTES, 0, 0, 0);
    DRIVER(cuMemMap, memory.address, BYTES, 0, memory.handle, 0);
    DRIVER(cuMemSetAccess, memory.address, BYTES, &access, 1);
    DRIVER(cuMemExportToShareableHandle, &memory.fd, memory.handle,
           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    write_values((void *)memory.address);
    return memory;
}

static void unexport(const exported *memory)
{
    close(memory->fd);
    DRIVER(cuMemUnmap, memory->address, BYTES);
    DRIVER(cuMemAddressFree, memory->address, BYTES);
    DRIVER(cuMemRelease, memory->handle);
}

/* Must run before this process touches CUDA, which does not survive a fork. */
static void adopt_orphan(void)
{
    int channel[2];
    char byte = 0;
    int status = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) != 0)
        err(1, "socketpair");
    pid_t child = fork();
    if (child == 0)
        _exit(gr_packet_send(channel[1], &byte, 1, export_memory().fd) != 0);
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0 ||
        gr_packet_receive(channel[0], &byte, 1, &orphan_fd) != 1)
        warnx("the exporter failed, with wait status %#x", (unsigned)status);
    close(channel[0]);
    close(channel[1]);
}

static gpureduce_job job_on_values(gpureduce_operation operation, gpureduce_buffer *buffer)
{
    gpureduce_job job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    job.x = gpureduce_array_in(buffer, 0, GPUREDUCE_I32, COUNT, 1);
    return job;
}

static void assert_daemon_reads(gpureduce_buffer *buffer)
{
    gpureduce_job job = job_on_values(GPUREDUCE_REDUCE, buffer);
    assert_values(gr_result(&job, 1), COUNT * (COUNT + 1.0) / 2);
}

static void assert_daemon_writes(gpureduce_buffer *buffer, const char *device)
{
    gpureduce_job job = job_on_values(GPUREDUCE_SCAN, buffer);
    job.out = gpureduce_array_in(buffer, VALUE_BYTES, GPUREDUCE_I64, COUNT, 1);
    assert_ok(gr_run(&job));
    gpureduce_array sums = gr_repeated(GPUREDUCE_I64, 77, COUNT);
    CUDA(
        cudaMemcpy(sums.data, device + VALUE_BYTES, gr_array_bytes(&sums), cudaMemcpyDeviceToHost));
    for (int64_t i = 0; i < COUNT; i++)
        assert_int_equal(gr_load_integer(&sums, i), (i + 1) * (i + 2) / 2);
}

static void assert_ends_at_its_size(gpureduce_buffer *buffer)
{
    gpureduce_job job = job_on_values(GPUREDUCE_REDUCE, buffer);
    job.x.offset = BYTES - VALUE_BYTES + 4;
    job.out = GR_VECTOR(GPUREDUCE_I64, 0);
    assert_int_equal(gpureduce_buffer_size(buffer), BYTES);
    assert_status(gr_run(&job), GPUREDUCE_INVALID);
}

GR_CASE(descriptor_is_shared_both_ways_and_outlives_its_mapping)
{
    exported memory = export_memory();
    gpureduce_buffer *buffer = NULL;
    assert_ok(gpureduce_buffer_from_cuda_fd(gr_client, memory.fd, BYTES, &buffer));
    assert_daemon_reads(buffer);
    assert_daemon_writes(buffer, (const char *)memory.address);
    assert_ends_at_its_size(buffer);
    unexport(&memory);
    assert_daemon_reads(buffer);
    gpureduce_buffer_free(buffer);
}

GR_CASE(descriptor_outlives_its_exporter)
{
    gpureduce_buffer *buffer = NULL;
    assert_true(orphan_fd >= 0);
    assert_ok(gpureduce_buffer_from_cuda_fd(gr_client, orphan_fd, BYTES, &buffer));
    close(orphan_fd);
    assert_daemon_reads(buffer);
    gpureduce_buffer_free(buffer);
}

static void assert_refused(gpureduce_status status)
{
    print_message("%s: %s\n", gpureduce_status_name(status), gpureduce_last_error());
    if (status != GPUREDUCE_SYSTEM)
        assert_status(status, GPUREDUCE_INVALID);
}

GR_CASE(overstated_size_and_foreign_descriptor_are_refused)
{
    exported memory = export_memory();
    gpureduce_buffer *buffer = NULL;
    int plain = open("/dev/null", O_RDWR | O_CLOEXEC);
    assert_refused(gpureduce_buffer_from_cuda_fd(gr_client, memory.fd, 2 * BYTES, &buffer));
    assert_refused(gpureduce_buffer_from_cuda_fd(gr_client, plain, BYTES, &buffer));
    close(plain);
    assert_ok(gpureduce_buffer_from_cuda_fd(gr_client, memory.fd, BYTES, &buffer));
    assert_daemon_reads(buffer);
    gpureduce_buffer_free(buffer);
    unexport(&memory);
}

/* Offers the daemon a new allocation at `location`, and expects a refusal that contains `words`. */
static void assert_location_refused(CUmemLocation location, const char *words)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = location};
    CUmemGenericAllocationHandle handle = 0;
    gpureduce_buffer *buffer = NULL;
    int fd = -1;
    CUDA(cudaSetDevice(0));
    if (((__typeof__(&cuMemCreate))entry_point("cuMemCreate"))(&handle, BYTES, &properties, 0))
        skip(); /* This host cannot share such memory. */
    DRIVER(cuMemExportToShareableHandle, &fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    assert_status(gpureduce_buffer_from_cuda_fd(gr_client, fd, BYTES, &buffer), GPUREDUCE_INVALID);
    assert_non_null(strstr(gpureduce_last_error(), words));
    close(fd);
    DRIVER(cuMemRelease, handle);
}

GR_CASE(descriptor_of_host_memory_is_refused)
{
    assert_location_refused((CUmemLocation){CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}, "of host memory");
}

GR_CASE(descriptor_of_another_gpu_is_refused)
{
    assert_location_refused((CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, 1}, "on GPU 1");
}

/* The memory is never freed, since that is undefined while the daemon still has it open. */
static void *legacy_memory(cudaIpcMemHandle_t *handle)
{
    void *device = NULL;
    CUDA(cudaMalloc(&device, BYTES));
    write_values(device);
    CUDA(cudaIpcGetMemHandle(handle, device));
    return device;
}

GR_CASE(legacy_handle_is_refused_by_default)
{
    cudaIpcMemHandle_t handle;
    gpureduce_buffer *buffer = NULL;
    legacy_memory(&handle);
    assert_status(gpureduce_buffer_from_cuda_ipc(gr_client, &handle, &buffer), GPUREDUCE_DENIED);
    assert_non_null(strstr(gpureduce_last_error(), "allow-cuda-ipc"));
}

GR_CASE(legacy_handle_works_when_allowed)
{
    gr_fixture_stop();
    gr_fixture_start((const char *[]){"--allow-cuda-ipc", NULL});
    cudaIpcMemHandle_t handle;
    gpureduce_buffer *buffer = NULL;
    memset(&handle, 0, sizeof handle);
    assert_refused(gpureduce_buffer_from_cuda_ipc(gr_client, &handle, &buffer));
    const char *device = legacy_memory(&handle);
    assert_ok(gpureduce_buffer_from_cuda_ipc(gr_client, &handle, &buffer));
    assert_daemon_reads(buffer);
    assert_daemon_writes(buffer, device);
    assert_ends_at_its_size(buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptor_is_shared_both_ways_and_outlives_its_mapping),
        cmocka_unit_test(descriptor_outlives_its_exporter),
        cmocka_unit_test(overstated_size_and_foreign_descriptor_are_refused),
        cmocka_unit_test(descriptor_of_host_memory_is_refused),
        cmocka_unit_test(descriptor_of_another_gpu_is_refused),
        cmocka_unit_test(legacy_handle_is_refused_by_default),
        cmocka_unit_test(legacy_handle_works_when_allowed),
    };
    setenv("GPUREDUCE_TEST_BACKEND", "cuda", 1);
    gr_test_require_gpu();
    adopt_orphan();
    gr_fixture_start(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gr_fixture_stop();
    return failures != 0;
}
