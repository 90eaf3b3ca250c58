/* The switchboard of inject.h, in memory that a test shares with the daemon that it starts. */
#include "tests/faults/inject.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define VARIABLE "GPUREDUCE_TEST_SWITCHBOARD"

static gr_switchboard own;
gr_switchboard *gr_board = &own;

static gr_switchboard *map_board(int fd)
{
    void *memory = mmap(NULL, sizeof own, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        err(1, "cannot map the switchboard");
    return memory;
}

__attribute__((constructor)) static void find_board(void)
{
    const char *number = getenv(VARIABLE);
    if (number)
        gr_board = map_board((int)strtol(number, NULL, 10));
}

gr_switchboard *gr_use_faulty_daemon(void)
{
    char number[16];
    int memfd = memfd_create("switchboard", MFD_CLOEXEC);
    int fd = fcntl(memfd, F_DUPFD, STDERR_FILENO + 2); /* above the one that systemd passes */
    if (fd < 0 || ftruncate(fd, sizeof own) != 0)
        err(1, "cannot make the switchboard");
    close(memfd);
    snprintf(number, sizeof number, "%d", fd);
    setenv(VARIABLE, number, 1);
    setenv("GPUREDUCE_TEST_DAEMON", "gpureduced-faulty", 1);
    return map_board(fd);
}

static bool counts(const char *name)
{
    char word[sizeof gr_board->function + 2];
    if (*gr_board->function)
        return strcmp(name, gr_board->function) == 0;
    snprintf(word, sizeof word, " %s ", name);
    return !strstr(gr_board->passed, word);
}

bool gr_inject(gr_call_kind kind, const char *name)
{
    if (gr_board->kind != kind)
        return false;
    bool first =
        gr_board->countdown > 0 && counts(name) && atomic_fetch_sub(&gr_board->countdown, 1) == 1;
    if (first)
        snprintf(gr_board->first_failed, sizeof gr_board->first_failed, "%s", name);
    else if (!gr_board->lasting || !gr_board->failures)
        return false;
    gr_board->failures++;
    errno = ENOMEM;
    return true;
}
