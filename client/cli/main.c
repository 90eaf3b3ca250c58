/* The entry point of the gpureduce command. It parses the arguments, runs one command, and prints
 * any failure. docs/cli.md and docs/files.md are the manual. */
#include "client/cli/args/arguments.h"
#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

/* Input files are memory-mapped, so a failed read arrives as SIGBUS. */
static void on_bus_error(int number)
{
    static const char message[] = "gpureduce: an input shrank or failed while it was being read\n";
    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(GR_EXIT_REFUSED);
}

/* Opens /dev/null on each standard stream that the caller closed, so that no socket or buffer gets
 * its descriptor number. Each is opened in the wrong direction, so that using the stream still
 * fails. */
static void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) < 0)
            return;
}

static gr_command_fn *function_of(int command)
{
    static gr_command_fn *const functions[GR_COMMAND_LIMIT] = {[GPUREDUCE_GROUPBY] = gr_run_groupby,
                                                               [GR_UNIQUE] = gr_run_groupby,
                                                               [GR_PUT] = gr_run_put,
                                                               [GR_GET] = gr_run_get,
                                                               [GR_LS] = gr_run_ls,
                                                               [GR_RM] = gr_run_rm,
                                                               [GR_INFO] = gr_run_info,
                                                               [GR_STATS] = gr_run_stats,
                                                               [GR_BENCH] = gr_run_bench,
                                                               [GR_TABLE] = gr_run_table,
                                                               [GR_SET] = gr_run_set,
                                                               [GR_LOOKUP] = gr_run_lookup,
                                                               [GR_SAVE] = gr_run_save,
                                                               [GR_RESTORE] = gr_run_restore};
    return functions[command] ? functions[command] : gr_run_compute;
}

static bool run(const gr_arguments *arguments)
{
    if (arguments->version)
        return printf("gpureduce %s\n", gpureduce_version()) > 0;
    if (arguments->help) {
        gr_help_print(stdout, arguments->command);
        return true;
    }
    gr_remote remote = {.socket = arguments->socket};
    bool done = function_of(arguments->command)(arguments, &remote);
    gr_remote_close(&remote);
    gr_progress_clear();
    return done;
}

int main(int argc, char **argv)
{
    reserve_standard_streams();
    setvbuf(stderr, NULL, _IOLBF, 0);
    signal(SIGBUS, on_bus_error);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);

    gr_arguments arguments;
    if (!gr_arguments_read(&arguments, argc - 1, argv + 1))
        return (int)gr_failure_print();
    if (!arguments.command && !arguments.help && !arguments.version) {
        gr_help_print(stderr, 0);
        return GR_EXIT_USAGE;
    }
    bool done = run(&arguments);
    if ((fflush(stdout) != 0 || ferror(stdout)) && done)
        done = gr_refuse("cannot write standard output: %s", strerror(errno));
    if (done)
        return GR_EXIT_DONE;
    gr_exit status = gr_failure_print();
    gr_interrupt_deliver();
    return (int)status;
}
