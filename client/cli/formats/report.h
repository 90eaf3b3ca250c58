/* All that the command says on standard error: why it failed, notes, and the progress line.
 *
 * A function that can fail returns false after recording the cause here, and main() prints it.
 * Text from files and from the daemon is escaped on its way out.
 */
#ifndef GR_CLIENT_CLI_FORMATS_REPORT_H
#define GR_CLIENT_CLI_FORMATS_REPORT_H

#include <stdbool.h>
#include <stdint.h>

typedef enum gr_exit { GR_EXIT_DONE, GR_EXIT_REFUSED, GR_EXIT_USAGE, GR_EXIT_NO_DAEMON } gr_exit;

#define GR_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

void gr_failure_set(gr_exit status, const char *format, ...) GR_PRINTF(2);

/* Adds a line that says what to do about the failure just recorded. */
void gr_failure_add_hint(const char *format, ...) GR_PRINTF(1);

/* Macros, so that static analysis sees the value. */
#define gr_refuse(...) (gr_failure_set(GR_EXIT_REFUSED, __VA_ARGS__), false)
#define gr_misuse(...) (gr_failure_set(GR_EXIT_USAGE, __VA_ARGS__), false)
#define gr_no_daemon(...) (gr_failure_set(GR_EXIT_NO_DAEMON, __VA_ARGS__), false)
#define gr_hint(...) (gr_failure_add_hint(__VA_ARGS__), false)

const char *gr_failure_message(void);
gr_exit gr_failure_status(void);

/* Returns the status. */
gr_exit gr_failure_print(void);

/* Says something that is no failure. A note that repeats the one before it is dropped. */
void gr_note(const char *format, ...) GR_PRINTF(1);
void gr_notes_mute(void);

/* Shows "VERB SUBJECT: N%" on a terminal once the command has run for a while. A `total` of 0
 * shows the seconds passed instead. */
void gr_progress(const char *verb, const char *subject, uint64_t done, uint64_t total);
void gr_progress_clear(void);

/* Seconds on the monotonic clock. */
double gr_seconds(void);

#endif
