#include "client/python/native/fiber.h"

#include <stddef.h>
#include <sys/mman.h>
#include <ucontext.h>

/* One mapping holds a guard, then the stack, and then the struct. The guard's size is a multiple of
 * any page size. */
enum { GUARD_BYTES = 64 << 10, STACK_BYTES = 1 << 20 };

struct gr_fiber {
    ucontext_t own, resumer;
    void (*function)(void *);
    void *argument;
    bool returned;
};

/* makecontext() can pass only integers. */
static _Thread_local gr_fiber *resumed;

static void start(void)
{
    gr_fiber *fiber = resumed;
    fiber->function(fiber->argument);
    fiber->returned = true;
}

static void prepare_context(gr_fiber *fiber)
{
    getcontext(&fiber->own);
    fiber->own.uc_stack = (stack_t){.ss_sp = (char *)fiber - STACK_BYTES, .ss_size = STACK_BYTES};
    fiber->own.uc_link = &fiber->resumer;
    makecontext(&fiber->own, start, 0);
}

gr_fiber *gr_fiber_new(void (*function)(void *), void *argument)
{
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES + sizeof(gr_fiber), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    mprotect(memory, GUARD_BYTES, PROT_NONE);
    gr_fiber *fiber = (gr_fiber *)(memory + GUARD_BYTES + STACK_BYTES);
    fiber->function = function;
    fiber->argument = argument;
    prepare_context(fiber);
    return fiber;
}

bool gr_fiber_resume(gr_fiber *fiber)
{
    resumed = fiber;
    swapcontext(&fiber->resumer, &fiber->own);
    return fiber->returned;
}

void gr_fiber_pause(gr_fiber *fiber)
{
    swapcontext(&fiber->own, &fiber->resumer);
}

void gr_fiber_free(gr_fiber *fiber)
{
    munmap((char *)fiber - STACK_BYTES - GUARD_BYTES, GUARD_BYTES + STACK_BYTES + sizeof *fiber);
}
