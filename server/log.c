#include "server/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LINE_MAX_BYTES = 512, WINDOW_SECONDS = 10, LINES_PER_WINDOW = 20 };

static gr_level threshold = GR_INFO;

void gr_log_set_level(gr_level level)
{
    threshold = level;
}

/* Controls, and the characters that reorder or break lines. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

size_t gr_printable_length(const char *text, size_t length)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t code = (unsigned char)text[0];
    if (code < 0x80)
        return !is_control(code);
    size_t bytes = (size_t)__builtin_clz(~(code << 24));
    if (bytes < 2 || bytes > 4 || bytes > length)
        return 0;
    code &= 0x7fU >> bytes;
    for (size_t i = 1; i < bytes; i++) {
        if (((unsigned char)text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | ((unsigned char)text[i] & 0x3f);
    }
    bool valid = code >= least[bytes] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return valid && !is_control(code) ? bytes : 0;
}

void gr_make_printable(char *text, size_t length)
{
    for (size_t at = 0; at < length;) {
        size_t bytes = gr_printable_length(text + at, length - at);
        if (bytes)
            at += bytes;
        else
            text[at++] = '?';
    }
}

/* $JOURNAL_STREAM is inherited, so it counts only if it describes our own standard error. */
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
    static time_t window_end;
    static unsigned long lines;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (now.tv_sec >= window_end) {
        if (lines > LINES_PER_WINDOW)
            gr_log(GR_WARNING, "%lu warnings were left out", lines - LINES_PER_WINDOW);
        window_end = now.tv_sec + WINDOW_SECONDS;
        lines = 0;
    }
    if (++lines > LINES_PER_WINDOW)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line(GR_WARNING, format, arguments);
    va_end(arguments);
}
