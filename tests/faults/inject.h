/* Makes chosen calls fail, and counts the resources that are held. The linker routes the calls here
 * with --wrap, so the code under test has no hooks.
 *
 * A test controls a daemon's injector from outside, through the memfd that $GPUREDUCE_TEST_INJECTOR
 * names. Without that variable, the injector is private to the process. */
#ifndef GR_TESTS_FAULTS_INJECT_H
#define GR_TESTS_FAULTS_INJECT_H

#include <stdatomic.h>
#include <stdbool.h>

typedef enum gr_call_kind { GR_ALLOCATION, GR_SYSTEM_CALL, GR_BACKEND_CALL } gr_call_kind;
typedef enum gr_device_fault { GR_NO_DEVICE_FAULT, GR_ILLEGAL_ACCESS, GR_HANG } gr_device_fault;
typedef enum gr_holding { GR_BLOCKS, GR_MAPPED_PAGES, GR_BACKEND_OBJECTS, GR_HOLDINGS } gr_holding;

/* The device fault is injected into the first job whose x has this many rows. */
enum { GR_TRIGGER_ROWS = 1000003 };

/* tests/support/injector.py has the same layout. */
typedef struct gr_injector {
    _Atomic gr_call_kind kind;
    /* Only the calls of `function` count. If that is empty, the calls of every function count,
     * except those that `passed` lists. Each name in `passed` has a space on both sides. */
    char function[32], passed[1024];
    atomic_long countdown; /* the call that takes it to 0 fails */
    atomic_bool lasting;   /* every later call of `kind` fails too */
    atomic_bool kills;     /* the process is killed in place of that call */
    atomic_long failures;
    _Atomic gr_device_fault device_fault;
    atomic_long held[GR_HOLDINGS];
    char first_failed[32];
} gr_injector;

extern gr_injector *gr_own_injector;

/* Returns true if this call is to fail. */
bool gr_inject(gr_call_kind kind, const char *name);

/* Returns an injector that controls every daemon which the test starts from now on. */
gr_injector *gr_use_faulty_daemon(void);

#endif
