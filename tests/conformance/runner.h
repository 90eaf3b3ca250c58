/* What runs trials. A program links one implementation: a daemon, or the kernel library. */
#ifndef GR_TESTS_CONFORMANCE_RUNNER_H
#define GR_TESTS_CONFORMANCE_RUNNER_H

#include "tests/conformance/trial.h"

enum { GR_MAX_LANES = 16 };

typedef struct gr_runner gr_runner; /* one thread's */

extern const char gr_runner_usage[];

/* Once for each process, around all its runners. `arguments` are the words after "--". The second
 * returns false if something is amiss with the run as a whole. */
void gr_runners_start(char **arguments);
bool gr_runners_stop(void);

gr_runner *gr_runner_new(void);
void gr_runner_free(gr_runner *runner);

/* Runs the trials, together if it can, setting `after`, `status` and `fault` or complaining. */
void gr_runner_run(gr_runner *runner, gr_trial *const *trials, size_t count);

/* For a runner that can run nothing more after this trial, which it has complained of. The suite
 * goes on in a new process. */
_Noreturn void gr_abandon_process(const gr_trial *trial);

#endif
