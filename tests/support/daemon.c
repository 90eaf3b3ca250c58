/* Starts and stops a private daemon. The lifeline is a socket, not a pipe, because shutdown()
 * reaches the daemon even while a forked child of the test holds a copy of the descriptor. */
#include "tests/support/daemon.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Generous, for a loaded machine or a sanitizer: this only turns a hang into a message. */
enum { PATIENCE_MS = 120000, NAP_MS = 2, MAX_WRAPPER_WORDS = 32 };

const char *gr_test_backend(void)
{
    const char *backend = getenv("GPUREDUCE_TEST_BACKEND");
    return backend && *backend ? backend : "cpu";
}

/* Looks for the device file, since a process that has initialised CUDA cannot safely fork. */
void gr_test_require_gpu(void)
{
    if (!GR_TEST_HAVE_CUDA)
        errx(GR_TEST_SKIPPED, "skipped: this build has no CUDA");
    if (access("/dev/nvidiactl", F_OK) != 0 && access("/dev/dxg", F_OK) != 0)
        errx(GR_TEST_SKIPPED, "skipped: this machine has no GPU");
}

static void find_program(char path[PATH_MAX])
{
    char self[PATH_MAX] = "";
    const char *folder = getenv("GPUREDUCE_BIN");
    if (!folder) {
        if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
            err(1, "GPUREDUCE_BIN is not set, and this program's folder is unknown");
        folder = dirname(self);
    }
    const char *name = getenv("GPUREDUCE_TEST_DAEMON");
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name ? name : "gpureduced") >= PATH_MAX)
        errx(1, "the path of %s is too long", folder);
}

/* Puts the wrapper's words into `words`, which point into `text`, and returns their number. */
static size_t split_wrapper(char text[PATH_MAX], const char **words)
{
    const char *wrapper = getenv("GPUREDUCE_TEST_WRAPPER");
    size_t count = 0;
    char *rest = NULL;
    snprintf(text, PATH_MAX, "%s", wrapper ? wrapper : "");
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (count == MAX_WRAPPER_WORDS)
            errx(1, "GPUREDUCE_TEST_WRAPPER has more than %d words", MAX_WRAPPER_WORDS);
        words[count++] = word;
    }
    return count;
}

static void spawn(gr_test_daemon *daemon, int ready, int lifeline)
{
    char program[PATH_MAX];
    char wrapper[PATH_MAX];
    char ready_text[16];
    char lifeline_text[16];
    find_program(program);
    snprintf(ready_text, sizeof ready_text, "%d", ready);
    snprintf(lifeline_text, sizeof lifeline_text, "%d", lifeline);
    const char *fixed[] = {program,     "--socket",        daemon->socket,
                           "--backend", gr_test_backend(), "--ready-fd",
                           ready_text,  "--exit-with-fd",  lifeline_text};
    enum { FIXED = sizeof fixed / sizeof *fixed };

    const char *words[MAX_WRAPPER_WORDS + FIXED + GR_TEST_MAX_ARGUMENTS + 1] = {0};
    size_t count = split_wrapper(wrapper, words);
    for (size_t i = 0; i < FIXED; i++)
        words[count++] = fixed[i];
    for (size_t i = 0; daemon->arguments[i]; i++)
        words[count++] = daemon->arguments[i];

    /* Duplicating a descriptor onto itself clears its close-on-exec flag in the child alone. */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ready, ready);
    posix_spawn_file_actions_adddup2(&actions, lifeline, lifeline);
    errno = posix_spawnp(&daemon->pid, words[0], &actions, NULL, (char *const *)words, environ);
    if (errno)
        err(1, "cannot start %s", words[0]);
    posix_spawn_file_actions_destroy(&actions);
}

static bool read_line(int fd)
{
    struct pollfd watch = {.fd = fd, .events = POLLIN};
    for (char byte = 0; byte != '\n';)
        if (TEMP_FAILURE_RETRY(poll(&watch, 1, PATIENCE_MS)) != 1 || read(fd, &byte, 1) != 1)
            return false;
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(const gr_test_daemon *daemon)
{
    if (nftw(daemon->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0)
        err(1, "cannot remove %s", daemon->folder);
}

static void launch(gr_test_daemon *daemon)
{
    int ready[2];
    int lifeline[2];
    if (pipe2(ready, O_CLOEXEC) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline) != 0)
        err(1, "cannot make the daemon's descriptors");
    spawn(daemon, ready[1], lifeline[0]);
    close(ready[1]);
    close(lifeline[0]);
    daemon->lifeline = lifeline[1];
    if (!read_line(ready[0])) {
        int status = gr_test_daemon_kill(daemon, SIGKILL);
        remove_folder(daemon);
        errx(1, "the daemon did not start on the %s back end (wait status %#x)", gr_test_backend(),
             (unsigned)status);
    }
    close(ready[0]);
}

void gr_test_daemon_start(gr_test_daemon *daemon, const char *const *arguments)
{
    if (strcmp(gr_test_backend(), "cuda") == 0)
        gr_test_require_gpu();
    /* Not $TMPDIR, which may be too long for a socket's address. */
    *daemon = (gr_test_daemon){.folder = "/tmp/gpureduce-test-XXXXXX"};
    for (size_t i = 0; arguments && arguments[i]; i++) {
        if (i == GR_TEST_MAX_ARGUMENTS)
            errx(1, "a test's daemon takes at most %d arguments", GR_TEST_MAX_ARGUMENTS);
        daemon->arguments[i] = arguments[i];
    }
    if (!mkdtemp(daemon->folder))
        err(1, "cannot make %s", daemon->folder);
    snprintf(daemon->socket, sizeof daemon->socket, "%s/gpureduce.sock", daemon->folder);
    launch(daemon);
}

int gr_test_daemon_kill(gr_test_daemon *daemon, int signal_number)
{
    int status = 0;
    if (daemon->pid <= 0)
        errx(1, "the daemon is not running");
    kill(daemon->pid, signal_number);
    for (int waited = 0;; waited += NAP_MS) {
        pid_t ended = waitpid(daemon->pid, &status, WNOHANG);
        if (ended == daemon->pid)
            break;
        if (ended < 0)
            err(1, "cannot wait for the daemon");
        if (waited == PATIENCE_MS) {
            warnx("the daemon has not exited after %d s, so it is killed", PATIENCE_MS / 1000);
            kill(daemon->pid, SIGKILL);
        }
        poll(NULL, 0, NAP_MS);
    }
    close(daemon->lifeline);
    daemon->lifeline = -1;
    daemon->pid = 0;
    return status;
}

void gr_test_daemon_restart(gr_test_daemon *daemon)
{
    if (daemon->pid)
        gr_test_daemon_kill(daemon, SIGKILL);
    launch(daemon);
}

void gr_test_daemon_stop(gr_test_daemon *daemon)
{
    int status = 0;
    if (daemon->pid) {
        shutdown(daemon->lifeline, SHUT_RDWR);
        status = gr_test_daemon_kill(daemon, 0);
    }
    remove_folder(daemon);
    if (WIFSIGNALED(status))
        errx(1, "the daemon died of signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        errx(1, "the daemon exited with status %d", WEXITSTATUS(status));
}
