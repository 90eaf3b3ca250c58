/* What the workers that use the daemon's tables share. Any failure ends the worker. */
#ifndef GR_BENCH_REQUESTS_CONNECTION_H
#define GR_BENCH_REQUESTS_CONNECTION_H

#include <gpureduce/client.h>

void gr_bench_require(gpureduce_status status);
gpureduce_client *gr_bench_connect(void);

/* New arrays of zeros, which last as long as the client. One on the host has `data`. */
gpureduce_array gr_bench_host_array(gpureduce_client *client, gpureduce_dtype dtype, uint64_t rows,
                                    uint64_t cols);
gpureduce_array gr_bench_device_array(gpureduce_client *client, gpureduce_dtype dtype,
                                      uint64_t rows, uint64_t cols);

void gr_bench_copy(gpureduce_client *client, gpureduce_array from, gpureduce_array to);

#endif
