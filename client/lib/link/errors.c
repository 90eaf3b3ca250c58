/* Stores each thread's last error, and implements the public functions that report it. */
#include "client/lib/link/errors.h"

#include "proto/job/operations.h"

#include <gpureduce/client.h>

static _Thread_local gr_error last_error;
static _Thread_local gpureduce_fault last_fault;

gr_error *gr_thread_error(void)
{
    return &last_error;
}

gpureduce_fault *gr_thread_fault(void)
{
    return &last_fault;
}

void gr_error_name_job(gr_error *error, size_t step)
{
    gr_error cause = *error;
    gr_error_set(error, cause.status, "jobs[%zu]: %s", step, cause.message);
}

gpureduce_status gr_check_flags(uint32_t flags, uint32_t known)
{
    if (flags & ~known)
        return FAIL(GPUREDUCE_INVALID, "flags is %#x, but this call takes only the bits of %#x",
                    flags, known);
    return GPUREDUCE_OK;
}

const char *gpureduce_version(void)
{
    return GR_VERSION;
}

const char *gpureduce_status_name(gpureduce_status status)
{
    const char *name = gr_word(&gr_status_words, (int)status);
    return name ? name : "unknown";
}

const char *gpureduce_last_error(void)
{
    return last_error.message;
}

const gpureduce_fault *gpureduce_last_fault(void)
{
    return &last_fault;
}
