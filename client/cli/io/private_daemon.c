/* Starts a private daemon on a socket in a temporary folder, and stops it. */
#include "client/cli/io/private_daemon.h"

#include "client/cli/base/report.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM "gpureduced"
#define FOLDER "/gpureduce-XXXXXX"
#define SOCKET "/socket"

static bool make_folder(gr_private_daemon *daemon)
{
    const char *parents[] = {getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp"};
    size_t room = sizeof((struct sockaddr_un *)NULL)->sun_path - strlen(SOCKET);
    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        if (!parents[i] || !*parents[i])
            continue;
        size_t length = (size_t)snprintf(daemon->socket, room, "%s" FOLDER, parents[i]);
        if (length < room && mkdtemp(daemon->socket)) {
            memcpy(daemon->socket + length, SOCKET, sizeof SOCKET);
            return true;
        }
    }
    daemon->socket[0] = '\0';
    return gr_no_daemon("cannot make a folder in /tmp for a private daemon: %s", strerror(errno));
}

/* Prefers the daemon in this program's own folder, since that is of the same version. Otherwise
 * PATH is searched. */
static const char *find_program(char path[PATH_MAX])
{
    char self[PATH_MAX] = "";
    bool beside = readlink("/proc/self/exe", self, sizeof self - 1) > 0 &&
                  snprintf(path, PATH_MAX, "%s/" PROGRAM, dirname(self)) < PATH_MAX &&
                  access(path, X_OK) == 0;
    return beside ? path : PROGRAM;
}

/* Returns whether an entry of the environment must be left out. A service manager's protocols are
 * meant for the caller's service, and a daemon that took them up would report its own exit as that
 * service's. A private daemon has no state folder either. */
static bool is_for_another_daemon(const char *entry)
{
    static const char *const prefixes[] = {"NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_",
                                           "GPUREDUCE_STATE_DIR="};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* Returns the daemon's environment, or NULL if memory ran out. The caller frees the array. */
static char **make_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **entries = (char **)calloc(count + 1, sizeof *entries);
    for (size_t i = 0, kept = 0; entries && i < count; i++)
        if (!is_for_another_daemon(environ[i]))
            entries[kept++] = environ[i];
    return entries;
}

/* Starts the daemon's process. Returns 0 or an errno value. */
static int spawn(gr_private_daemon *daemon, int ready, int exit_pipe)
{
    char path[PATH_MAX];
    char ready_word[16];
    char exit_pipe_word[16];
    snprintf(ready_word, sizeof ready_word, "%d", ready);
    snprintf(exit_pipe_word, sizeof exit_pipe_word, "%d", exit_pipe);
    const char *words[] = {find_program(path), "--socket",     daemon->socket,
                           "--quiet",          "--ready-fd",   ready_word,
                           "--exit-with-fd",   exit_pipe_word, NULL};
    char **environment = make_environment();
    if (!environment)
        return ENOMEM;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    /* Duplicating a descriptor onto itself only clears its close-on-exec flag. */
    posix_spawn_file_actions_adddup2(&actions, ready, ready);
    posix_spawn_file_actions_adddup2(&actions, exit_pipe, exit_pipe);
    int cause = posix_spawnp(&daemon->pid, words[0], &actions, NULL, (char **)words, environment);
    posix_spawn_file_actions_destroy(&actions);
    free((void *)environment);
    return cause;
}

bool gr_private_daemon_start(gr_private_daemon *daemon)
{
    int ready[2];
    int exit_pipe[2];
    if (pipe2(ready, O_CLOEXEC) != 0 || pipe2(exit_pipe, O_CLOEXEC) != 0)
        return gr_no_daemon("cannot make a pipe for a private daemon: %s", strerror(errno));
    bool placed = make_folder(daemon);
    int cause = placed ? spawn(daemon, ready[1], exit_pipe[0]) : 0;
    close(ready[1]);
    close(exit_pipe[0]);

    /* The daemon writes a line when it is ready. All of it is read, so that the daemon never writes
     * to a closed pipe. */
    char last = 0;
    while (last != '\n' && TEMP_FAILURE_RETRY(read(ready[0], &last, 1)) == 1)
        ;
    close(ready[0]);
    daemon->exit_pipe = exit_pipe[1];
    if (!placed || cause) {
        daemon->pid = 0;
        close(exit_pipe[1]);
    }
    if (cause)
        return gr_no_daemon("no daemon is running, and " PROGRAM " cannot be started: %s",
                            strerror(cause)) ||
               gr_hint("Install it beside gpureduce or on PATH.");
    return placed &&
           (last || gr_no_daemon("no daemon is running, and a private one failed to start"));
}

void gr_private_daemon_unlink(gr_private_daemon *daemon)
{
    if (!daemon->socket[0])
        return;
    unlink(daemon->socket);
    rmdir(dirname(daemon->socket));
    daemon->socket[0] = '\0';
}

void gr_private_daemon_stop(gr_private_daemon *daemon)
{
    if (daemon->pid) {
        close(daemon->exit_pipe);
        TEMP_FAILURE_RETRY(waitpid(daemon->pid, NULL, 0));
        daemon->pid = 0;
    }
    gr_private_daemon_unlink(daemon);
}
