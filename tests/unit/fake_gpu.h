/* Simulates everything under the CUDA back end: the CUDA runtime, the slicer, the mailbox kernel
 * and the clock. Nothing is computed. A launch merely ends, at a random time drawn from a fixed
 * seed. */
#ifndef GR_TESTS_UNIT_FAKE_GPU_H
#define GR_TESTS_UNIT_FAKE_GPU_H

#include "server/backend/backend.h"

#define MIB (UINT64_C(1) << 20)

/* The longest that a short task, a long task's slice and a mailbox request take. */
enum { FAKE_SHORT_US = 300, FAKE_SLICE_US = 6000, FAKE_BATCH_US = 40 };

typedef struct fake_gpu {
    uint64_t now_us;
    bool hung;                         /* while this is set, no launch on a stream ends */
    uint64_t used_bytes, mapped_bytes; /* of the memory pool, which unmaps only when trimmed */
    /* If this is not 0, each call that could refuse a launch counts it down, and the call that
     * reaches 0 fails. */
    unsigned refuse_in;
    uint64_t slice_cost;  /* what every slice claims to cost */
    bool commits;         /* every slice changes an accumulator */
    unsigned skip_one_in; /* if not 0, so many of the requests that wait at a gate give up */
    unsigned trims, rewrites;
    unsigned max_short; /* the most short slices that have run at once */
    /* The caller's timer slack in cudaSetDevice(), and the largest seen in other calls. */
    int context_slack_ns, max_slack_ns;
} fake_gpu;

extern fake_gpu gpu;

void fake_gpu_reset(void);

/* Moves the clock, and ends the launches that are due. */
void fake_gpu_pass(uint64_t us);

/* Makes a job that runs on a stream: a long one of `slices` slices, or a short one for 0. */
gr_job fake_job(uint64_t scratch_bytes, unsigned slices);
/* Makes a job that takes `parts` slots of a mailbox. */
gr_job fake_request(unsigned parts);

/* If such a job's `out.data` points to one of these, it records what became of the job. */
typedef struct fake_step {
    bool bad;           /* the test sets this to give the job's last part bad data */
    uint32_t parts_run; /* a bit for each part that has passed its gate */
    uint64_t first_sent_us, answered_us;
} fake_step;

#endif
