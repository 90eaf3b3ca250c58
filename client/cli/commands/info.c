/* The info command, which describes the daemon. If no daemon answers, or it has no GPU, the command
 * says why and what to run next. */
#include "client/cli/base/report.h"
#include "client/cli/commands/run.h"

#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TIMEOUT_MS = 10000 };

/* Describes what keeps this user from using a GPU, or returns NULL if nothing does. */
static const char *driver_problem(void)
{
    if (access("/dev/nvidiactl", R_OK | W_OK) == 0)
        return NULL;
    if (errno != ENOENT)
        return "This user may not open the NVIDIA driver; see who may: ls -l /dev/nvidiactl";
    if (access("/dev/dxg", F_OK) == 0) /* WSL reaches the GPU through this device instead. */
        return NULL;
    if (access("/proc/driver/nvidia/version", F_OK) == 0)
        return "The NVIDIA driver is loaded, but /dev/nvidiactl is missing; run nvidia-smi, or "
               "give this container a GPU.";
    return "No NVIDIA driver is loaded, so a daemon here computes on the CPU; check with: "
           "nvidia-smi";
}

static void advise_start(const char *path, bool named)
{
    if (named) {
        gr_failure_add_hint("Start a daemon there: gpureduced --socket %s &", path);
        return;
    }
    gr_failure_add_hint("Start a daemon of your own: gpureduced &");
    gr_failure_add_hint("or the service: sudo systemctl enable --now gpureduce.socket");
}

static void advise_permission(const char *path, const struct stat *status)
{
    const struct group *group = getgrgid(status->st_gid);
    gr_failure_add_hint("This user may not write to the socket, which has mode %04o and owner %u.",
                        status->st_mode & 0777, status->st_uid);
    if (group && (status->st_mode & S_IWGRP))
        gr_failure_add_hint("Join its group, then log in again: sudo usermod -aG %s \"$USER\"",
                            group->gr_name);
    else
        gr_failure_add_hint("Ask its owner to open it to a group: ls -l %s", path);
}

static bool is_abandoned(const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool refused = connect(fd, (const struct sockaddr *)address, sizeof *address) != 0 &&
                   errno == ECONNREFUSED;
    close(fd);
    return refused;
}

static bool diagnose(const gr_remote *remote)
{
    struct sockaddr_un address;
    if (!gr_remote_address(remote, &address))
        return false;
    const char *path = address.sun_path;
    bool named = gr_remote_is_named(remote);
    struct stat status;
    gr_failure_set(GR_EXIT_NO_DAEMON, "%s", gpureduce_last_error());
    if (stat(path, &status) != 0) {
        if (errno == EACCES)
            return gr_hint("This user may not enter a folder on the way: namei -l %s", path);
        gr_failure_add_hint(named ? "The socket does not exist."
                                  : "No socket exists, so each computing command starts a private "
                                    "daemon; names need one that lasts.");
        advise_start(path, named);
    } else if (!S_ISSOCK(status.st_mode)) {
        return gr_hint("It is not a socket; check --socket and $GPUREDUCE_SOCKET: ls -ld %s", path);
    } else if (access(path, W_OK) != 0 && errno == EACCES) {
        advise_permission(path, &status);
        return false;
    } else if (is_abandoned(&address)) {
        gr_failure_add_hint("The socket is left from a daemon that has exited.");
        advise_start(path, named);
    } else {
        gr_failure_add_hint("Something listens there, but does not answer as a daemon should.");
        gr_failure_add_hint("If it is the service, read its log: journalctl -e -u gpureduce");
    }
    return driver_problem() && gr_hint("%s", driver_problem());
}

static void print_field(bool json, const char *name, const char *text)
{
    printf(json ? "\"%s\": \"" : "%-9s", name);
    gr_escape(stdout, gr_string_view_of(text ? text : ""), json ? GR_FOR_JSON : GR_FOR_TERMINAL);
    fputs(json ? "\", " : "\n", stdout);
}

bool gr_run_info(const gr_arguments *arguments, gr_remote *remote)
{
    gpureduce_info info = {.size = sizeof info};
    bool json = arguments->json;
    remote->timeout_ms = TIMEOUT_MS;
    if (!gr_remote_open(remote))
        return diagnose(remote);
    if (!gr_succeeded(gpureduce_get_info(remote->client, &info)))
        return false;

    char epoch[GR_VALUE_TEXT_MAX];
    snprintf(epoch, sizeof epoch, "%016" PRIx64, info.epoch);
    fputs(json ? "{" : "", stdout);
    print_field(json, "socket", info.socket);
    print_field(json, "version", info.version);
    print_field(json, "epoch", epoch);
    print_field(json, "backend", info.backend);
    print_field(json, "reason", info.reason);
    print_field(json, "device", info.device);
    if (json) {
        printf("\"device_bytes\": %" PRIu64 ", \"rings\": %s}\n", info.device_bytes,
               info.rings ? "true" : "false");
        return true;
    }
    printf("%-9s%" PRIu64 " MiB\n", "memory", info.device_bytes >> 20);
    print_field(json, "rings", info.rings ? "yes" : "no");
    if (strcmp(info.backend, "cuda") != 0 && driver_problem())
        print_field(json, "advice", driver_problem());
    return true;
}
