/* The daemon's log, which writes one line to standard error for each event. When standard error
 * goes to systemd's journal, each line starts with its priority. Only the loop thread may log. */
#ifndef GR_SERVER_BASE_LOG_H
#define GR_SERVER_BASE_LOG_H

/* The levels have syslog's numbers, so a lower one is more urgent. */
typedef enum gr_level { GR_SILENT = 0, GR_ERROR = 3, GR_WARNING = 4, GR_INFO = 6 } gr_level;

/* Leaves out all later lines that are less urgent than `level`. */
void gr_log_set_level(gr_level level);

void gr_log(gr_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Logs a warning under a rate limit. Use it for any event that a client can cause at will. */
void gr_log_limited(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
