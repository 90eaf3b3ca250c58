/* The calling thread's last error. Every function in the library that fails writes the cause
 * directly into it. */
#ifndef GR_CLIENT_LIB_LINK_ERRORS_H
#define GR_CLIENT_LIB_LINK_ERRORS_H

#include "proto/base/system.h"

gr_error *gr_thread_error(void);
gpureduce_fault *gr_thread_fault(void);

#define FAIL(status, ...) gr_fail(gr_thread_error(), (status), __VA_ARGS__)
#define FAIL_ERRNO(what) gr_fail_errno(gr_thread_error(), errno, (what))
#define FAIL_MEMORY() FAIL(GPUREDUCE_NO_MEMORY, "the client library ran out of memory")

#define REQUIRE(pointer)                                                                           \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return FAIL(GPUREDUCE_INVALID, "%s is NULL", #pointer);                                \
    } while (0)

/* Prefixes the message with "jobs[N]: ", to say which job of a chain failed. */
void gr_error_name_job(gr_error *error, size_t step);

/* Fails if `flags` has a bit that is not in `known`. */
gpureduce_status gr_check_flags(uint32_t flags, uint32_t known);

#endif
