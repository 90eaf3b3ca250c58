/* The switchboard of inject.h, in memory that a test shares with the daemon that it starts. */
#include "tests/faults/inject.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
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
    int fd = memfd_create("switchboard", 0);
    if (fd < 0 || ftruncate(fd, sizeof own) != 0)
        err(1, "cannot make the switchboard");
    snprintf(number, sizeof number, "%d", fd);
    setenv(VARIABLE, number, 1);
    setenv("GPUREDUCE_TEST_DAEMON", "gpureduced-faulty", 1);
    return map_board(fd);
}

bool gr_inject(gr_call_kind kind, const char *name)
{
    if (gr_board->kind != kind)
        return false;
    bool first = atomic_fetch_sub(&gr_board->countdown, 1) == 1;
    if (first)
        snprintf(gr_board->first_failed, sizeof gr_board->first_failed, "%s", name);
    else if (!gr_board->lasting || !gr_board->failures)
        return false;
    gr_board->failures++;
    errno = ENOMEM;
    return true;
}
