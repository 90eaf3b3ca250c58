/* Runs the mailbox kernel on a GPU: on requests that have only partly arrived, on one whose gate
 * never opens, and with a clock that never tells it to exit. */
#include "server/backend/cuda/device.h"
#include "server/backend/cuda/mailbox_kernel.h"
#include "server/backend/cuda/mailbox_request.h"
#include "tests/support/daemon.h"
#include "tests/support/fields.h"
#include "tests/support/unit.h"

enum { VALUES = 100, HEAD_WORDS = COUNT(((gr_mailbox_slot *)NULL)->head) };

static struct {
    gr_mailbox mailbox;
    int64_t values[VALUES], sum;
} * mapped;

static int set_up(void **state)
{
    (void)state;
    if (gr_device_alloc_mapped((void **)&mapped, sizeof *mapped) != cudaSuccess)
        return -1;
    for (int i = 0; i < VALUES; i++)
        mapped->values[i] = i + 1;
    return 0;
}

static void run_kernel(uint32_t idle_timeout_ns, uint32_t lifetime_ns)
{
    static gr_mailbox_state *state;
    if (!state)
        assert_int_equal(gr_device_alloc_zeroed((void **)&state, sizeof *state), cudaSuccess);
    gr_cuda_launch launch =
        gr_mailbox_launch(&mapped->mailbox, state, idle_timeout_ns, lifetime_ns);
    assert_int_equal(gr_cuda_start(&launch, NULL), cudaSuccess);
    assert_int_equal(cudaDeviceSynchronize(), cudaSuccess);
}

static gr_job sum_of(uint64_t count)
{
    gpureduce_job fields = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    fields.x = gpureduce_array_at(mapped->values, GPUREDUCE_I64, count, 1);
    fields.out = gpureduce_array_at(&mapped->sum, GPUREDUCE_I64, 1, 1);
    return gr_job_located(&fields, GR_BIT(GR_X) | GR_BIT(GR_OUT), GR_ON_HOST);
}

TEST(a_request_is_served_only_once_every_word_has_arrived)
{
    gr_mailbox_slot *slot = &mapped->mailbox.slots[0];
    for (int late = 0; late < HEAD_WORDS; late++) {
        int64_t count = VALUES - late;
        gr_job job = sum_of((uint64_t)count);
        gpureduce_fault fault = {0};

        uint32_t old_word = slot->head[late];
        gr_mailbox_write_requests(slot, 1, &job, NULL);
        uint32_t new_word = slot->head[late];
        slot->head[late] = old_word;
        run_kernel(0, 0);
        slot->head[late] = new_word;
        assert_false(gr_mailbox_read_response(slot, &fault));

        run_kernel(0, 0);
        assert_true(gr_mailbox_read_response(slot, &fault));
        assert_int_equal(mapped->sum, count * (count + 1) / 2);
    }
}

/* The second request of a wave runs alone, so the first one's verdict never comes. */
TEST(a_request_gives_up_at_a_gate_that_stays_shut)
{
    gr_mailbox_slot *slot = &mapped->mailbox.slots[1];
    gr_mailbox_gate gate = {.wave = 1, .place = 1, .ahead = 1};
    assert_int_equal(gr_device_alloc_zeroed((void **)&gate.verdicts, 2 * sizeof *gate.verdicts),
                     cudaSuccess);
    gr_job job = sum_of(VALUES);
    gpureduce_fault fault = {0};
    mapped->sum = 0;
    gr_mailbox_write_requests(slot, 1, &job, &gate);
    run_kernel(0, 0);
    assert_true(gr_mailbox_read_response(slot, &fault));
    assert_int_equal(fault.code, GR_MAILBOX_SKIPPED);
    assert_int_equal(mapped->sum, 0);
    cudaFree(gate.verdicts);
}

/* The clock would allow 4.3 s, which is some hundreds of times as long as the polls last, so this
 * tells which of the two ended the kernel. */
TEST(the_kernel_exits_without_the_clock)
{
    uint64_t began_us = gr_device_now_us();
    run_kernel(UINT32_MAX, UINT32_MAX);
    uint64_t lasted_us = gr_device_now_us() - began_us;
    print_message("the kernel polled for %" PRIu64 " us\n", lasted_us);
    assert_int_equal(mapped->mailbox.ended, 1);
    assert_in_range(lasted_us, 0, UINT32_MAX / 1000 - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_served_only_once_every_word_has_arrived),
        cmocka_unit_test(a_request_gives_up_at_a_gate_that_stays_shut),
        cmocka_unit_test(the_kernel_exits_without_the_clock),
    };
    gr_test_require_gpu();
    return cmocka_run_group_tests(tests, set_up, NULL) != 0;
}
