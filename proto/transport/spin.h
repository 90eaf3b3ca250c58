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

/* What earlier waits have learnt. Starts as zeros. */
typedef struct gr_contention {
    unsigned crowded;    /* quick yields to see before spinning again */
    int64_t sleep_until; /* until then, sleep at once; GR_NEVER for always */
} gr_contention;

/* One wait, with `yields` at first 0. */
typedef struct gr_spin {
    int64_t start;
    unsigned yields;
} gr_spin;

/* Passes a moment. False if the core is so taken that it is better to sleep. */
bool gr_spin_once(gr_spin *spin, gr_contention *contention, int64_t now);

/* True once a caller has waited for long enough to sleep. */
bool gr_spin_spent(const gr_spin *spin, int64_t now);

#endif
