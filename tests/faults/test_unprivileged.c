/* The daemon serves as a user other than root, who cannot gain privileges either. */
#include "tests/faults/workload.h"

#include <err.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NOBODY = 65534 };

/* Paths become relative, since the folders above the programs may be closed to other users. */
static void become_nobody(void)
{
    const char *programs = getenv("GPUREDUCE_BIN");
    const char *libraries = getenv("LD_LIBRARY_PATH");
    char path[4096];
    struct stat card = {.st_gid = NOBODY};
    if (!programs || chdir(programs) != 0)
        errx(1, "GPUREDUCE_BIN must name the folder of the programs");
    snprintf(path, sizeof path, "../lib:%s", libraries ? libraries : "");
    setenv("LD_LIBRARY_PATH", path, 1);
    setenv("GPUREDUCE_BIN", ".", 1);
    /* Where the card belongs to a group, an operator would add the service's user to it. */
    bool in_group = stat("/dev/nvidiactl", &card) == 0 && card.st_gid != 0;
    if (setgroups(in_group, &card.st_gid) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0)
        err(GR_TEST_SKIPPED, "skipped: cannot become another user");
    prctl(PR_SET_DUMPABLE, 1); /* as before, for a sanitizer to look at its own process */
    if (access("./gpureduced", X_OK) != 0)
        err(GR_TEST_SKIPPED, "skipped: other users cannot run gpureduced");
}

int main(void)
{
    if (geteuid() == 0)
        become_nobody();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        err(1, "cannot give up new privileges");
    gr_test_daemon daemon;
    struct stat socket;
    gr_test_daemon_start(&daemon, NULL);
    if (stat(daemon.socket, &socket) != 0 || socket.st_uid == 0)
        errx(1, "the socket is missing, or root's");
    gr_workload_prove(&daemon);
    printf("uid %u served with the %s back end\n", (unsigned)socket.st_uid, gr_test_backend());
    gr_test_daemon_stop(&daemon);
    return 0;
}
