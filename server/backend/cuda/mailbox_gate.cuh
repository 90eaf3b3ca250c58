// The device's side of a gr_mailbox_gate, which keeps a step from writing before the earlier steps
// of its wave are known to succeed.
#pragma once

#include "server/backend/cuda/mailbox_format.cuh"

namespace gr::mailbox {

// An earlier request may not be running at all, if its block has just exited or has yet to get a
// place on the card. Waiting would keep this kernel from ending, so a request gives up after this
// many polls, about 100 us on an H200, and the host sends it again. It gives up sooner once a block
// of its own kernel has exited.
constexpr unsigned kMaxGatePolls = 512, kMaxGatePollsInExit = 32;

// Whether some blocks of the persistent kernel have exited, which the others then do too.
__device__ inline bool is_exiting(const volatile gr_mailbox_state &state)
{
    return state.exited_blocks % GR_MAILBOX_POLLED_SLOTS != 0;
}

// A verdict is the wave's number, followed by one bit that is set if the request may fail. One
// thread posts it.
__device__ inline void post_verdict(const gr_mailbox_gate &gate, bool may_fail)
{
    const_cast<volatile uint64_t *>(gate.verdicts)[gate.place] = gate.wave << 1 | may_fail;
}

// Waits for the verdicts ahead. Returns whether the request may run, and otherwise leaves the fault
// that says it was skipped. The whole block calls it.
__device__ inline bool await_verdicts(const LaunchContext &context, const gr_mailbox_state &state,
                                      const gr_mailbox_gate &gate)
{
    const volatile uint64_t *verdicts = gate.verdicts;
    bool good = true;
    for (unsigned i = threadIdx.x; i < gate.ahead; i += kThreads) {
        uint64_t verdict = 0;
        for (unsigned polls = 0; verdict >> 1 != gate.wave && polls < kMaxGatePolls; polls++) {
            if (polls >= kMaxGatePollsInExit && is_exiting(state))
                break;
            verdict = verdicts[i];
        }
        good &= verdict == gate.wave << 1;
    }
    if (__syncthreads_and(good))
        return true;
    if (threadIdx.x == 0)
        context.fault->code = GR_MAILBOX_SKIPPED;
    return false;
}

// The same, after posting the request's own verdict, which is bad if any thread has `may_fail`.
//
// A bad verdict for a request that then succeeds costs only time, since the later steps run again.
__device__ inline bool pass_gate(const LaunchContext &context, const gr_mailbox_state &state,
                                 const gr_mailbox_gate &gate, bool may_fail)
{
    may_fail = __syncthreads_or(may_fail);
    if (threadIdx.x == 0)
        post_verdict(gate, may_fail);
    return await_verdicts(context, state, gate);
}

} // namespace gr::mailbox
