/* What lies under the CUDA back end, simulated: the runtime, the slicer, the mail and the clock.
 * Nothing is computed. A launch only ends, at a time drawn from a seed. */
#ifndef GR_TESTS_UNIT_FAKE_GPU_H
#define GR_TESTS_UNIT_FAKE_GPU_H

#include "server/backend/backend.h"

#define MIB (UINT64_C(1) << 20)

enum { FAKE_SHORT_US = 300, FAKE_SLICE_US = 6000, FAKE_BATCH_US = 40 }; /* at most */

typedef struct fake_gpu {
    uint64_t now_us;
    bool hung;                         /* no launch ends */
    uint64_t used_bytes, mapped_bytes; /* of the memory pool, which unmaps only when trimmed */
    unsigned refuse_in; /* if set, the call that counts this down to 0 fails to start a job */
    unsigned trims, rewrites;
    unsigned max_short;                 /* short slices that ran at once */
    int context_slack_ns, max_slack_ns; /* of the caller: in cudaSetDevice(), and in other calls */
} fake_gpu;

extern fake_gpu gpu;

void fake_gpu_reset(void);

/* Moves the clock, and ends the launches that are due. */
void fake_gpu_pass(uint64_t us);

/* A job for a lane, which is short if it has no slices, and one for a mailbox. */
gr_job fake_job(uint64_t scratch_bytes, unsigned slices);
gr_job fake_request(unsigned parts);

#endif
