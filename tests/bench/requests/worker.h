/* A process that repeats one request when it is told to, and reports how that went.
 *
 * It gets its first answer, prints {"first_us"}, and then reads orders until its input ends. An
 * order is a line "START END PERIOD", in nanoseconds of CLOCK_MONOTONIC: send requests from START
 * to END, at most one each PERIOD. An empty line ends a run early. The answer to an order is
 * {"requests", "finish_ns", "cpu_ns", "quantiles_ns"}, and any failure gives {"error"} and
 * status 1.
 *
 * worker.c holds main(). Each program defines the gr_workload functions.
 */
#ifndef GR_BENCH_REQUESTS_WORKER_H
#define GR_BENCH_REQUESTS_WORKER_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void gr_workload_open(int count, char **arguments);
/* Changes the data, so that the last answer is wrong now. Not timed. */
void gr_workload_vary(void);
void gr_workload_request(void);
/* Not timed. */
bool gr_workload_is_right(void);
void gr_workload_close(void);

__attribute__((noreturn, format(printf, 1, 2))) void gr_worker_fail(const char *format, ...);
/* A positive number from the command line. */
size_t gr_worker_count(const char *text);
/* Zeroed, and the process's until it ends. */
void *gr_worker_allocate(size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
