/* Stores the command's failure until it is printed, and draws the progress line. */
#include "client/cli/base/report.h"

#include "client/cli/base/unicode.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGE_MAX = 2048, MAX_HINTS = 6, SUBJECT_MAX = 48 };

static const double progress_delay = 0.5;
static const double progress_period = 0.1;

static struct {
    gr_exit status;
    char message[MESSAGE_MAX];
    char hints[MAX_HINTS][MESSAGE_MAX];
    int hint_count;
} failure;

static bool muted;
static bool progress_shown;

static void say(const char *prefix, const char *text)
{
    gr_progress_clear();
    fputs(prefix, stderr);
    gr_escape(stderr, gr_string_view_of(text), GR_FOR_TERMINAL);
    fputc('\n', stderr);
}

void gr_failure_set(gr_exit status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.message, sizeof failure.message, format, arguments);
    va_end(arguments);
    failure.status = status;
    failure.hint_count = 0;
}

void gr_failure_add_hint(const char *format, ...)
{
    if (failure.hint_count == MAX_HINTS)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.hints[failure.hint_count++], MESSAGE_MAX, format, arguments);
    va_end(arguments);
}

const char *gr_failure_message(void)
{
    return failure.message;
}

gr_exit gr_failure_status(void)
{
    return failure.status ? failure.status : GR_EXIT_REFUSED;
}

gr_exit gr_failure_print(void)
{
    say("gpureduce: ", failure.message);
    for (int i = 0; i < failure.hint_count; i++)
        say("  ", failure.hints[i]);
    return gr_failure_status();
}

void gr_note(const char *format, ...)
{
    static char previous[MESSAGE_MAX];
    char note[MESSAGE_MAX] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (!muted && strcmp(note, previous) != 0)
        say("gpureduce: ", note);
    memcpy(previous, note, sizeof note);
}

void gr_notes_mute(void)
{
    muted = true;
}

double gr_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void gr_progress(const char *verb, const char *subject, uint64_t done, uint64_t total)
{
    static double began;
    static double due;
    double now = gr_seconds();
    if (began == 0) {
        began = now;
        due = now + progress_delay;
    }
    if (now < due || muted || !isatty(STDERR_FILENO))
        return;
    due = now + progress_period;
    fprintf(stderr, "\r%s ", verb);
    /* The subject is truncated, because a line that wrapped could not be erased. */
    gr_escape(stderr, (gr_string_view){subject, strnlen(subject, SUBJECT_MAX)}, GR_FOR_TERMINAL);
    if (total)
        fprintf(stderr, ": %.0f%%\033[K", 100.0 * (double)done / (double)total);
    else
        fprintf(stderr, ": %.0f s\033[K", now - began);
    fflush(stderr);
    progress_shown = true;
}

void gr_progress_clear(void)
{
    if (!progress_shown)
        return;
    fputs("\r\033[K", stderr);
    fflush(stderr);
    progress_shown = false;
}
