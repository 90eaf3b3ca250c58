/* A failed system call as an error. */
#ifndef GR_PROTO_BASE_SYSTEM_H
#define GR_PROTO_BASE_SYSTEM_H

#include "proto/base/error.h"

#include <errno.h>
#include <string.h>

/* Fails with "<what>: <the system's words for `number`>". */
static inline gpureduce_status gr_fail_errno(gr_error *error, int number, const char *what)
{
    char words[64];
    gpureduce_status status =
        number == ENOMEM || number == ENOSPC ? GPUREDUCE_NO_MEMORY : GPUREDUCE_SYSTEM;
    return gr_fail(error, status, "%s: %s", what, strerror_r(number, words, sizeof words));
}

#endif
