/* Everything that the command prints on standard error: failures, notes and the progress line.
 *
 * A function that can fail records the cause here and returns false, and main() prints it. Text
 * that came from files or from the daemon is escaped when it is printed.
 */
#ifndef GR_CLIENT_CLI_BASE_REPORT_H
#define GR_CLIENT_CLI_BASE_REPORT_H

#include <stdbool.h>
#include <stdint.h>

typedef enum gr_exit { GR_EXIT_DONE, GR_EXIT_REFUSED, GR_EXIT_USAGE, GR_EXIT_NO_DAEMON } gr_exit;

#define GR_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

void gr_failure_set(gr_exit status, const char *format, ...) GR_PRINTF(2);

/* Adds a line that says what to do about the failure just recorded. */
void gr_failure_add_hint(const char *format, ...) GR_PRINTF(1);

/* These record a failure or a hint and evaluate to false, so `gr_refuse(...) || gr_hint(...)` does
 * both. They are macros so that static analysis can see the value. */
#define gr_refuse(...) (gr_failure_set(GR_EXIT_REFUSED, __VA_ARGS__), false)
#define gr_misuse(...) (gr_failure_set(GR_EXIT_USAGE, __VA_ARGS__), false)
#define gr_no_daemon(...) (gr_failure_set(GR_EXIT_NO_DAEMON, __VA_ARGS__), false)
#define gr_hint(...) (gr_failure_add_hint(__VA_ARGS__), false)

const char *gr_failure_message(void);
gr_exit gr_failure_status(void);

/* Prints the failure with its hints, and returns its exit status. */
gr_exit gr_failure_print(void);

/* Prints a note, which is not a failure. A note that repeats the previous one is dropped. */
void gr_note(const char *format, ...) GR_PRINTF(1);
void gr_notes_mute(void);

/* Shows "VERB SUBJECT: N%" on a terminal, once the command has run for a while. If `total` is 0, it
 * shows the elapsed seconds instead. */
void gr_progress(const char *verb, const char *subject, uint64_t done, uint64_t total);
void gr_progress_clear(void);

/* Returns the time in seconds on the monotonic clock. */
double gr_seconds(void);

#endif
