/* The memory operations of gr_backend_ops, where each is described. They run on worker threads. */
#ifndef GR_SERVER_BACKEND_CUDA_MEMORY_H
#define GR_SERVER_BACKEND_CUDA_MEMORY_H

#include "server/backend/cuda/device.h"

/* Shareable device memory comes in multiples of this. */
enum { GR_VMM_GRANULE = 2 << 20 };

gpureduce_status gr_cuda_pin(gr_backend *backend, void *piece, size_t bytes, gr_error *error);
void gr_cuda_unpin(gr_backend *backend, void *piece);
gpureduce_status gr_cuda_allocate(gr_backend *backend, gr_device_kind kind, uint64_t bytes,
                                  gr_device_memory *memory, gr_error *error);
gpureduce_status gr_cuda_allocate_exported(gr_backend *backend, uint64_t bytes,
                                           gr_device_memory *memory, int *fd, gr_error *error);
gpureduce_status gr_cuda_clear(gr_backend *backend, void *address, uint64_t bytes, gr_error *error);
gpureduce_status gr_cuda_import_fd(gr_backend *backend, int fd, uint64_t bytes,
                                   gr_device_memory *memory, gr_error *error);
gpureduce_status gr_cuda_import_ipc(gr_backend *backend, const void *handle,
                                    gr_device_memory *memory, gr_error *error);
void gr_cuda_release(gr_backend *backend, const gr_device_memory *memory);

#endif
