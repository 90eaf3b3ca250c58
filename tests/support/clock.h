/* The clock of the tests' deadlines. */
#ifndef GR_TESTS_SUPPORT_CLOCK_H
#define GR_TESTS_SUPPORT_CLOCK_H

#include <time.h>

/* Generous, for a loaded machine or a sanitizer: this only turns a hang into a message. */
enum { GR_PATIENCE_SECONDS = 60 };

static inline double gr_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
