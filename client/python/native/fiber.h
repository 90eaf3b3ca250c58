/* A function that runs on a stack of its own, so that it can pause in the middle and go on later.
 * It must not call into Python, which keeps its own records of the thread's stack. */
#ifndef GR_CLIENT_PYTHON_NATIVE_FIBER_H
#define GR_CLIENT_PYTHON_NATIVE_FIBER_H

#include <stdbool.h>

typedef struct gr_fiber gr_fiber;

/* Returns NULL if memory ran out. The function does not start yet. */
gr_fiber *gr_fiber_new(void (*function)(void *), void *argument);

/* Runs the function until it pauses or returns. Returns true if it has returned. */
bool gr_fiber_resume(gr_fiber *fiber);

/* Called by the function, this returns from gr_fiber_resume(). */
void gr_fiber_pause(gr_fiber *fiber);

void gr_fiber_free(gr_fiber *fiber);

#endif
