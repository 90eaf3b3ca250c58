/* with-daemon [DAEMON FLAGS] -- COMMAND...
 *
 * Runs the command with $GPUREDUCE_SOCKET set to a private daemon, whose process id is in
 * $GPUREDUCE_TEST_PID. Exits as the command did, unless the daemon then fails to stop cleanly.
 */
#include "tests/support/daemon.h"

#include <err.h>
#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int run(char **command)
{
    pid_t child = 0;
    int status = 0;
    errno = posix_spawnp(&child, command[0], NULL, NULL, command, environ);
    if (errno || waitpid(child, &status, 0) < 0) {
        warn("cannot run %s", command[0]);
        return 127;
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int main(int argc, char **argv)
{
    int dashes = 1;
    while (dashes < argc && strcmp(argv[dashes], "--") != 0)
        dashes++;
    if (dashes + 1 >= argc)
        errx(2, "usage: with-daemon [DAEMON FLAGS] -- COMMAND...");
    argv[dashes] = NULL;

    gr_test_daemon daemon;
    char pid[16];
    gr_test_daemon_start(&daemon, (const char *const *)argv + 1);
    snprintf(pid, sizeof pid, "%d", (int)daemon.pid);
    if (setenv("GPUREDUCE_SOCKET", daemon.socket, 1) != 0 ||
        setenv("GPUREDUCE_TEST_PID", pid, 1) != 0)
        err(1, "cannot set the environment");
    int status = run(argv + dashes + 1);
    gr_test_daemon_stop(&daemon);
    return status;
}
