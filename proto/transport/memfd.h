/* Memory that two processes can share without either being able to make the other fault. */
#ifndef GR_PROTO_TRANSPORT_MEMFD_H
#define GR_PROTO_TRANSPORT_MEMFD_H

#include "proto/base/error.h"

/* Fails if `bytes` is more than all of this host's memory. */
gpureduce_status gr_memfd_check_size(uint64_t bytes, gr_error *error);

/* A sealed memfd of zeros whose pages exist already, and so are charged to the caller. */
gpureduce_status gr_memfd_new(const char *name, uint64_t bytes, int *fd, gr_error *error);

/* Checks that `fd` is a writable memfd of ordinary pages that cannot shrink, and gives its size. */
gpureduce_status gr_memfd_check(int fd, uint64_t *bytes, gr_error *error);

#endif
