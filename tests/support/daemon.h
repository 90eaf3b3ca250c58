/* A private daemon for a test, on a socket in a temporary folder of its own.
 *
 *   $GPUREDUCE_BIN           the folder of gpureduced; by default, that of this program
 *   $GPUREDUCE_TEST_BACKEND  cpu (the default) or cuda
 *   $GPUREDUCE_TEST_DAEMON   another program of that folder to run in its place
 *   $GPUREDUCE_TEST_WRAPPER  words to put before the command, such as a sanitizer
 *
 * The daemon never outlives the test. Whatever goes wrong here is printed and ends the test with
 * status 1, so these functions suit programs with and without cmocka.
 */
#ifndef GR_TESTS_SUPPORT_DAEMON_H
#define GR_TESTS_SUPPORT_DAEMON_H

#include <stdbool.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { GR_TEST_SKIPPED = 77, GR_TEST_MAX_ARGUMENTS = 64 };

typedef struct gr_test_daemon {
    pid_t pid;    /* 0 when it is not running */
    int lifeline; /* the daemon exits when this is shut */
    char folder[64];
    char socket[96];
    const char *arguments[GR_TEST_MAX_ARGUMENTS + 1];
} gr_test_daemon;

/* "cpu" or "cuda". */
const char *gr_test_backend(void);

/* Exits with GR_TEST_SKIPPED unless this build has CUDA and this machine has a GPU. */
void gr_test_require_gpu(void);

/* Returns once the daemon serves; skips the test if it needs a GPU and there is none. `arguments`
 * is NULL or a list that ends with NULL, whose strings must last as long as the daemon. */
void gr_test_daemon_start(gr_test_daemon *daemon, const char *const *arguments);

/* Asks the daemon to leave, requires exit status 0, and removes the folder with all that it holds.
 * If the daemon has ended already by the functions below, only removes the folder. */
void gr_test_daemon_stop(gr_test_daemon *daemon);

/* Sends the signal (0 for none), waits for the daemon to end, and returns waitpid()'s status. */
int gr_test_daemon_kill(gr_test_daemon *daemon, int signal_number);

/* Starts it again with the same socket and arguments, after a SIGKILL if it is still running. */
void gr_test_daemon_restart(gr_test_daemon *daemon);

#ifdef __cplusplus
}
#endif

#endif
