/* One line to standard error for each event, with the journal's priority prefix when the journal
 * is reading. For the loop thread only. */
#ifndef GR_SERVER_BASE_LOG_H
#define GR_SERVER_BASE_LOG_H

/* As syslog numbers them. */
typedef enum gr_level { GR_SILENT = 0, GR_ERROR = 3, GR_WARNING = 4, GR_INFO = 6 } gr_level;

/* Lines less urgent than `level` are left out from now on. */
void gr_log_set_level(gr_level level);

void gr_log(gr_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A warning that clients can cause at will, and that is therefore rate-limited. */
void gr_log_limited(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
