/* How a caller, or the daemon's loop, passes the time before it sleeps.
 *
 * Sleeping costs both sides a system call and the sleeper a trip through the scheduler, which is
 * longer than a small job. So a thread first spins, then yields, then sleeps. How long its yields
 * take shows who else wants the core, and so which of those steps to skip.
 */
#ifndef GR_PROTO_TRANSPORT_SPIN_H
#define GR_PROTO_TRANSPORT_SPIN_H

#include <stdbool.h>
#include <stdint.h>

#define GR_NEVER INT64_MAX

/* Monotonic nanoseconds. */
int64_t gr_now(void);

/* What earlier waits showed about other threads on this core. It starts as zeros. */
typedef struct gr_contention {
    unsigned yields_owed; /* quick yields to see before spinning again */
    int64_t sleep_until;  /* until then, sleep at once; GR_NEVER for always */
} gr_contention;

/* One wait, with `yields` at first 0. */
typedef struct gr_spin {
    int64_t start;
    unsigned yields;
} gr_spin;

/* Spins or yields once. Returns false if other threads need the core, so that sleeping is better.
 */
bool gr_spin_once(gr_spin *spin, gr_contention *contention, int64_t now);

/* True once a caller has waited for long enough to sleep. */
bool gr_spin_should_sleep(const gr_spin *spin, int64_t now);

#endif
