/* The handler replaces the output's descriptor with one that cannot be written. A flag alone would
 * not do: a signal just after the flag was tested would leave the next write blocked for ever. */
#include "client/cli/io/interrupt.h"

#include "client/cli/base/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t caught;
static int output_fd = -1;
static int unwritable_fd = -1;

static bool ends_process(int number)
{
    return number != SIGCHLD && number != SIGCONT && number != SIGURG && number != SIGWINCH &&
           number != SIGTSTP && number != SIGTTIN && number != SIGTTOU;
}

/* Returns whether the kernel raised the signal for an instruction of this process, which therefore
 * cannot go on. */
static bool is_fault(int number, const siginfo_t *info)
{
    return info->si_code > 0 && (number == SIGSEGV || number == SIGBUS || number == SIGILL ||
                                 number == SIGFPE || number == SIGTRAP || number == SIGSYS);
}

static void end_by(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (is_fault(number, info))
        end_by(number);
    if (!caught && output_fd >= 0)
        dup2(unwritable_fd, output_fd);
    caught = caught ? caught : number;
    errno = saved_errno;
}

bool gr_interrupt_defer(FILE *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return gr_refuse("cannot make a pipe: %s", strerror(errno));
    close(ends[1]);
    unwritable_fd = ends[0];
    output_fd = output ? fileno(output) : -1;

    signal(SIGPIPE, SIG_IGN);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction old;
        if (ends_process(number) && sigaction(number, NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(number, &action, NULL);
    }
    return true;
}

void gr_interrupt_blame(void)
{
    if (caught)
        gr_failure_set(GR_EXIT_REFUSED, "signal %d (%s) came before the output was complete",
                       (int)caught, strsignal(caught));
}

void gr_interrupt_deliver(void)
{
    if (caught)
        end_by(caught);
}
