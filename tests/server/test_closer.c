/* Tests the closer with descriptors whose close() no signal can interrupt, as on a FUSE mount that
 * a client controls. The linker routes close() here, where it blocks until the test releases it. */
#include "server/store/closer.h"
#include "tests/support/clock.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

/* More uids than libuv has worker threads, each with two descriptors. */
enum { STUCK_UIDS = 16, FIRST_STUCK_FD = 500 };

static atomic_bool released;
static atomic_int waiting;
static uv_loop_t loop;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
int __real_close(int fd);
int __wrap_close(int fd);

int __wrap_close(int fd)
{
    waiting += fd >= FIRST_STUCK_FD;
    while (fd >= FIRST_STUCK_FD && !released)
        usleep(1000);
    return __real_close(fd);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void turn(double deadline)
{
    assert_true(gr_seconds() < deadline);
    uv_run(&loop, UV_RUN_NOWAIT);
    usleep(100);
}

TEST(uids_whose_descriptors_never_close_hold_up_no_one_else)
{
    gr_quotas quotas;
    gr_closer closer;
    int ends[2];
    double deadline = gr_seconds() + GR_PATIENCE_SECONDS;
    gr_quotas_init(&quotas, &(gr_quota_limits){0});
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_int_equal(gr_closer_init(&closer, &loop), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    for (uid_t uid = 1; uid <= STUCK_UIDS; uid++) {
        gr_account *account = gr_account_new(&quotas, uid);
        for (int i = 0; i < 2; i++)
            gr_closer_add_received(&closer, fcntl(ends[0], F_DUPFD, FIRST_STUCK_FD), account);
        gr_account_unref(account);
    }
    while (waiting < STUCK_UIDS)
        turn(deadline);

    /* Another uid's descriptor is closed, and the pool has a worker for its socket. */
    gr_account *other = gr_account_new(&quotas, STUCK_UIDS + 1);
    gr_closer_add_received(&closer, ends[0], other);
    gr_closer_add_socket(&closer, ends[1], (gr_rings){0}, other);
    while (other->used[GR_DESCRIPTORS])
        turn(deadline);
    gr_account_unref(other);
    assert_int_equal(waiting, STUCK_UIDS);
    assert_int_equal(quotas.daemon.used[GR_DESCRIPTORS], 2 * STUCK_UIDS);

    released = true;
    while (!gr_closer_idle(&closer))
        turn(deadline);
    assert_int_equal(quotas.daemon.used[GR_DESCRIPTORS], 0);
    gr_closer_destroy(&closer);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uids_whose_descriptors_never_close_hold_up_no_one_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
