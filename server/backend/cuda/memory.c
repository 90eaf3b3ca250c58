/* Pins host memory, and allocates and imports the device memory of buffers.
 *
 * Device memory comes from the stream-ordered allocator, because cudaFree() waits for every running
 * kernel, or from cuMemCreate() where it must be exportable. Functions of the driver API are looked
 * up at run time, so that the daemon can start on a host that has no driver. */
#include "server/backend/cuda/memory.h"

#include <cuda.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuGetErrorString)                                                                            \
    X(cuMemAddressFree)                                                                            \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemCreate)                                                                                 \
    X(cuMemExportToShareableHandle)                                                                \
    X(cuMemGetAddressRange)                                                                        \
    X(cuMemGetAllocationPropertiesFromHandle)                                                      \
    X(cuMemImportFromShareableHandle)                                                              \
    X(cuMemMap)                                                                                    \
    X(cuMemRelease)                                                                                \
    X(cuMemSetAccess)                                                                              \
    X(cuMemUnmap)

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(DECLARE)
    bool found;
} driver;

static void find_driver(void)
{
    enum { API_VERSION = 12000 };
    driver.found = true;
#define FIND(name)                                                                                 \
    driver.found &= cudaGetDriverEntryPointByVersion(#name, (void **)&driver.name, API_VERSION,    \
                                                     cudaEnableDefault, NULL) == cudaSuccess &&    \
                    driver.name;
    DRIVER_FUNCTIONS(FIND)
}

/* Each thread has its own current device, so every call on a worker thread selects ours first. */
static int select_device(const gr_backend *backend)
{
    int number = ((const gr_device *)backend)->config.device;
    cudaSetDevice(number);
    return number;
}

static gpureduce_status need_driver(gr_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_driver);
    return driver.found ? GPUREDUCE_OK
                        : gr_fail(error, GPUREDUCE_UNSUPPORTED,
                                  "this driver cannot share device memory between processes");
}

static const char *driver_message(CUresult result)
{
    const char *message = NULL;
    driver.cuGetErrorString(result, &message);
    return message ? message : "unknown error";
}

gpureduce_status gr_cuda_pin(gr_backend *backend, void *piece, size_t bytes, gr_error *error)
{
    select_device(backend);
    return gr_device_check(cudaHostRegister(piece, bytes, cudaHostRegisterMapped),
                           "pinning host memory", error);
}

void gr_cuda_unpin(gr_backend *backend, void *piece)
{
    select_device(backend);
    cudaHostUnregister(piece);
}

static size_t mapped_size(uint64_t bytes)
{
    return (bytes + GR_VMM_GRANULE - 1) / GR_VMM_GRANULE * GR_VMM_GRANULE;
}

/* Maps an allocation for reading and writing. The driver refuses to map more than the
 * allocation has, so a client cannot overstate `size`. */
static CUresult map(CUmemGenericAllocationHandle handle, size_t size, int device,
                    CUdeviceptr *address)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = driver.cuMemAddressReserve(address, size, 0, 0, 0);
    if (result != CUDA_SUCCESS)
        return result;
    result = driver.cuMemMap(*address, size, 0, handle, 0);
    if (result == CUDA_SUCCESS) {
        result = driver.cuMemSetAccess(*address, size, &access, 1);
        if (result != CUDA_SUCCESS)
            driver.cuMemUnmap(*address, size);
    }
    if (result != CUDA_SUCCESS)
        driver.cuMemAddressFree(*address, size);
    return result;
}

/* `fd` may be NULL. The driver's and the runtime's error codes have the same numbers. */
static cudaError_t create_exportable(int device, uint64_t bytes, void **address, int *fd)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr mapped = 0;
    CUresult result = driver.cuMemCreate(&handle, bytes, &properties, 0);
    if (result != CUDA_SUCCESS)
        return (cudaError_t)result;
    if (fd)
        result = driver.cuMemExportToShareableHandle(fd, handle,
                                                     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    if (result == CUDA_SUCCESS)
        result = map(handle, bytes, device, &mapped);
    driver.cuMemRelease(handle); /* the mapping keeps the allocation alive */
    if (result == CUDA_SUCCESS)
        *address = (void *)mapped; /* NOLINT(performance-no-int-to-ptr) */
    return (cudaError_t)result;
}

static cudaError_t clear(void *address, uint64_t bytes)
{
    cudaError_t result = cudaMemsetAsync(address, 0, bytes, cudaStreamPerThread);
    return result == cudaSuccess ? cudaStreamSynchronize(cudaStreamPerThread) : result;
}

gpureduce_status gr_cuda_clear(gr_backend *backend, void *address, uint64_t bytes, gr_error *error)
{
    select_device(backend);
    return gr_device_check(clear(address, bytes), "zeroing device memory", error);
}

static gpureduce_status allocate(gr_backend *backend, gr_device_kind kind, uint64_t bytes,
                                 gr_device_memory *memory, int *fd, gr_error *error)
{
    int device = select_device(backend);
    bool exportable = kind == GR_DEVICE_EXPORTABLE;
    if (exportable)
        TRY(need_driver(error));
    *memory = (gr_device_memory){.bytes = bytes, .kind = kind};
    cudaError_t result = cudaErrorMemoryAllocation;
    if (bytes <= backend->device_bytes)
        result = exportable
                     ? create_exportable(device, bytes, &memory->address, fd)
                     : cudaMallocAsync(&memory->address, bytes ? bytes : 1, cudaStreamPerThread);
    if (result == cudaErrorMemoryAllocation) {
        (void)cudaGetLastError();
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "the GPU has no room for %" PRIu64 " bytes",
                       bytes);
    }
    if (result == cudaSuccess)
        result = clear(memory->address, bytes);
    if (result != cudaSuccess && memory->address)
        gr_cuda_release(backend, memory);
    return gr_device_check(result, "allocating device memory", error);
}

gpureduce_status gr_cuda_allocate(gr_backend *backend, gr_device_kind kind, uint64_t bytes,
                                  gr_device_memory *memory, gr_error *error)
{
    return allocate(backend, kind, bytes, memory, NULL, error);
}

gpureduce_status gr_cuda_allocate_exported(gr_backend *backend, uint64_t bytes,
                                           gr_device_memory *memory, int *fd, gr_error *error)
{
    *fd = -1;
    gpureduce_status status = allocate(backend, GR_DEVICE_EXPORTABLE, bytes, memory, fd, error);
    if (status != GPUREDUCE_OK && *fd >= 0)
        close(*fd);
    return status;
}

/* Kernels treat a shared buffer as this GPU's own memory. They rely on its atomics, slices are cut
 * for its speed, and its size is charged to the quota for the device. None of that holds for memory
 * elsewhere, although the driver will map it. */
static gpureduce_status check_own_gpu(const char *what, int owner, int device, gr_error *error)
{
    if (owner == device)
        return GPUREDUCE_OK;
    return gr_fail(error, GPUREDUCE_INVALID,
                   "the %s is of memory on GPU %d, but it must be on the daemon's, which is GPU %d",
                   what, owner, device);
}

static gpureduce_status check_location(CUmemGenericAllocationHandle handle, int device,
                                       gr_error *error)
{
    CUmemAllocationProp properties = {0};
    CUresult result = driver.cuMemGetAllocationPropertiesFromHandle(&properties, handle);
    if (result != CUDA_SUCCESS)
        return gr_fail(error, GPUREDUCE_INVALID, "the descriptor is not of a CUDA allocation: %s",
                       driver_message(result));
    if (properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "the descriptor is of host memory, but it must be of memory on the "
                       "daemon's GPU; share host memory as a host buffer");
    return check_own_gpu("descriptor", properties.location.id, device, error);
}

/* NOLINTBEGIN(performance-no-int-to-ptr): the driver passes descriptors and addresses this way */
gpureduce_status gr_cuda_import_fd(gr_backend *backend, int fd, uint64_t bytes,
                                   gr_device_memory *memory, gr_error *error)
{
    int device = select_device(backend);
    if (need_driver(error) != GPUREDUCE_OK)
        return error->status;
    CUmemGenericAllocationHandle handle = 0;
    CUresult result = driver.cuMemImportFromShareableHandle(
        &handle, (void *)(intptr_t)fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (result != CUDA_SUCCESS)
        return gr_fail(error, GPUREDUCE_INVALID, "the descriptor is not CUDA device memory: %s",
                       driver_message(result));
    if (check_location(handle, device, error) != GPUREDUCE_OK) {
        driver.cuMemRelease(handle);
        return error->status;
    }

    CUdeviceptr address = 0;
    result = map(handle, mapped_size(bytes), device, &address);
    driver.cuMemRelease(handle); /* the mapping keeps the allocation alive */
    if (result != CUDA_SUCCESS)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "the descriptor does not map as %" PRIu64
                       " bytes, which must be its allocation's size: %s",
                       bytes, driver_message(result));
    *memory = (gr_device_memory){(void *)address, bytes, GR_DEVICE_VMM};
    return GPUREDUCE_OK;
}
/* NOLINTEND(performance-no-int-to-ptr) */

/* Finds the size of the memory that an IPC handle has opened, and checks where it lies. */
static gpureduce_status describe_ipc(void *address, int device, gr_device_memory *memory,
                                     gr_error *error)
{
    struct cudaPointerAttributes attributes;
    TRY(gr_device_check(cudaPointerGetAttributes(&attributes, address),
                        "locating the IPC handle's memory", error));
    TRY(check_own_gpu("IPC handle", attributes.device, device, error));
    CUdeviceptr base = 0;
    size_t size = 0;
    CUresult result = driver.cuMemGetAddressRange(&base, &size, (CUdeviceptr)address);
    if (result != CUDA_SUCCESS)
        return gr_fail(error, GPUREDUCE_SYSTEM, "the IPC handle's size is unknown: %s",
                       driver_message(result));
    *memory = (gr_device_memory){address, base + size - (CUdeviceptr)address, GR_DEVICE_IPC};
    return GPUREDUCE_OK;
}

gpureduce_status gr_cuda_import_ipc(gr_backend *backend, const void *handle,
                                    gr_device_memory *memory, gr_error *error)
{
    int device = select_device(backend);
    if (need_driver(error) != GPUREDUCE_OK)
        return error->status;
    cudaIpcMemHandle_t ipc;
    memcpy(&ipc, handle, sizeof ipc);
    void *address = NULL;
    cudaError_t opened = cudaIpcOpenMemHandle(&address, ipc, cudaIpcMemLazyEnablePeerAccess);
    if (opened != cudaSuccess) {
        (void)cudaGetLastError();
        return gr_fail(error, GPUREDUCE_INVALID, "the IPC handle does not open: %s",
                       cudaGetErrorString(opened));
    }
    gpureduce_status status = describe_ipc(address, device, memory, error);
    if (status != GPUREDUCE_OK)
        cudaIpcCloseMemHandle(address);
    return status;
}

void gr_cuda_release(gr_backend *backend, const gr_device_memory *memory)
{
    select_device(backend);
    switch (memory->kind) {
    case GR_DEVICE_OWNED:
        /* The pool gives memory back to the driver when a stream is synchronised. */
        cudaFreeAsync(memory->address, cudaStreamPerThread);
        cudaStreamSynchronize(cudaStreamPerThread);
        break;
    case GR_DEVICE_EXPORTABLE:
    case GR_DEVICE_VMM:
        driver.cuMemUnmap((CUdeviceptr)memory->address, mapped_size(memory->bytes));
        driver.cuMemAddressFree((CUdeviceptr)memory->address, mapped_size(memory->bytes));
        break;
    case GR_DEVICE_IPC:
        cudaIpcCloseMemHandle(memory->address);
        break;
    }
}
