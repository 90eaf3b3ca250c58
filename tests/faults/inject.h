/* Makes chosen calls fail, and counts what is held. The linker routes the calls here (--wrap), so
 * the code under test has no hooks.
 *
 * The switchboard lies in a memfd that $GPUREDUCE_TEST_INJECTOR names, for a test to work from
 * outside the daemon. Without that, it is the process's own.
 */
#ifndef GR_TESTS_FAULTS_INJECT_H
#define GR_TESTS_FAULTS_INJECT_H

#include <stdatomic.h>
#include <stdbool.h>

typedef enum gr_call_kind { GR_ALLOCATION, GR_SYSTEM_CALL, GR_BACKEND_CALL } gr_call_kind;
typedef enum gr_device_fault { GR_NO_DEVICE_FAULT, GR_ILLEGAL_ACCESS, GR_HANG } gr_device_fault;
typedef enum gr_holding { GR_BLOCKS, GR_MAPPED_PAGES, GR_BACKEND_OBJECTS, GR_HOLDINGS } gr_holding;

/* The rows of x by which the job that meets the sabotage is known. */
enum { GR_TRIGGER_ROWS = 1000003 };

typedef struct gr_injector {
    _Atomic gr_call_kind kind;
    /* The calls of `kind` that count: those of this function, or if it is empty, of any that
     * `passed` does not list. Each name there stands between spaces. */
    char function[32], passed[1024];
    atomic_long countdown; /* the call that takes it to 0 fails */
    atomic_bool lasting;   /* and so does every one of `kind` after it */
    atomic_long failures;
    _Atomic gr_device_fault device_fault;
    atomic_long held[GR_HOLDINGS];
    char first_failed[32];
} gr_injector;

extern gr_injector *gr_own_injector;

/* Whether this call is to fail. */
bool gr_inject(gr_call_kind kind, const char *name);

/* For a test: a switchboard that the faulty daemons which it starts from now on will use. */
gr_injector *gr_use_faulty_daemon(void);

#endif
