/* A status with the sentence that explains it. */
#ifndef GR_PROTO_BASE_ERROR_H
#define GR_PROTO_BASE_ERROR_H

#include <gpureduce/types.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { GR_MESSAGE_MAX = 256 };

typedef struct gr_error {
    gpureduce_status status;
    char message[GR_MESSAGE_MAX];
} gr_error;

void gr_error_set(gr_error *error, gpureduce_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

/* Fills `error` and gives `status`, so that a failure is one statement. A macro, so that static
 * analysis sees the value. */
#define gr_fail(error, status, ...) (gr_error_set((error), (status), __VA_ARGS__), (status))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        gpureduce_status status_ = (call);                                                         \
        if (status_ != GPUREDUCE_OK)                                                               \
            return status_;                                                                        \
    } while (0)

/* Describes a fault in `error`, and returns its status, which is GPUREDUCE_BAD_DATA. */
gpureduce_status gr_fail_fault(gr_error *error, const gpureduce_fault *fault);

#ifdef __cplusplus
}
#endif

#endif
