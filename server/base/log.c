#include "server/base/log.h"

#include "proto/base/utf8.h"
#include "proto/transport/spin.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINE_MAX_BYTES = 512, LINES_PER_WINDOW = 20 };
#define WINDOW_NS INT64_C(10000000000)

static gr_level threshold = GR_INFO;

void gr_log_set_level(gr_level level)
{
    threshold = level;
}

/* $JOURNAL_STREAM may be inherited from a parent that redirected standard error. It counts only if
 * it gives the device and inode of this process's own standard error. */
static bool journal_is_reading(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[48];
    if (!stream || fstat(STDERR_FILENO, &status) != 0)
        return false;
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

__attribute__((format(printf, 2, 0))) static void write_line(gr_level level, const char *format,
                                                             va_list arguments)
{
    char line[LINE_MAX_BYTES];
    if (level > threshold)
        return;
    vsnprintf(line, sizeof line, format, arguments);
    gr_make_printable(line, strlen(line));
    if (journal_is_reading())
        fprintf(stderr, "<%d>%s\n", (int)level, line);
    else
        fprintf(stderr, "gpureduced: %s\n", line);
}

void gr_log(gr_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(level, format, arguments);
    va_end(arguments);
}

void gr_log_limited(const char *format, ...)
{
    static int64_t window_end;
    static unsigned long lines;
    int64_t now = gr_now();
    if (now >= window_end) {
        if (lines > LINES_PER_WINDOW)
            gr_log(GR_WARNING, "%lu warnings were left out", lines - LINES_PER_WINDOW);
        window_end = now + WINDOW_NS;
        lines = 0;
    }
    if (++lines > LINES_PER_WINDOW)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line(GR_WARNING, format, arguments);
    va_end(arguments);
}
