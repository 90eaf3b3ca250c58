/* Keeps the injector in memory that a test shares with the daemon that it starts. */
#include "tests/faults/inject.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define VARIABLE "GPUREDUCE_TEST_INJECTOR"

static gr_injector own;
gr_injector *gr_own_injector = &own;

static gr_injector *map_injector(int fd)
{
    void *memory = mmap(NULL, sizeof own, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        err(1, "cannot map the injector");
    return memory;
}

__attribute__((constructor)) static void find_injector(void)
{
    const char *number = getenv(VARIABLE);
    if (number)
        gr_own_injector = map_injector((int)strtol(number, NULL, 10));
}

gr_injector *gr_use_faulty_daemon(void)
{
    char number[16];
    int memfd = memfd_create("injector", MFD_CLOEXEC);
    int fd = fcntl(memfd, F_DUPFD, STDERR_FILENO + 2); /* above the one that systemd passes */
    if (fd < 0 || ftruncate(fd, sizeof own) != 0)
        err(1, "cannot make the injector");
    close(memfd);
    snprintf(number, sizeof number, "%d", fd);
    setenv(VARIABLE, number, 1);
    setenv("GPUREDUCE_TEST_DAEMON", "gpureduced-faulty", 1);
    return map_injector(fd);
}

static bool counts(const char *name)
{
    char word[sizeof gr_own_injector->function + 2];
    if (*gr_own_injector->function)
        return strcmp(name, gr_own_injector->function) == 0;
    snprintf(word, sizeof word, " %s ", name);
    return !strstr(gr_own_injector->passed, word);
}

bool gr_inject(gr_call_kind kind, const char *name)
{
    if (gr_own_injector->kind != kind)
        return false;
    bool first = gr_own_injector->countdown > 0 && counts(name) &&
                 atomic_fetch_sub(&gr_own_injector->countdown, 1) == 1;
    if (first)
        snprintf(gr_own_injector->first_failed, sizeof gr_own_injector->first_failed, "%s", name);
    else if (!gr_own_injector->lasting || !gr_own_injector->failures)
        return false;
    gr_own_injector->failures++;
    if (gr_own_injector->kills)
        kill(getpid(), SIGKILL);
    errno = ENOMEM;
    return true;
}
