/* Defers the signals that would end the command, while it holds data that exists nowhere else.
 *
 * A signal then acts as a failed write, so the command needs only one way to recover. If the output
 * was already complete, the command succeeds as if no signal had come.
 */
#ifndef GR_CLIENT_CLI_IO_INTERRUPT_H
#define GR_CLIENT_CLI_IO_INTERRUPT_H

#include <stdbool.h>
#include <stdio.h>

/* From now until the command exits, such a signal makes every write to `output` fail, even one
 * that is blocked. `output` may be NULL. Signals that are ignored stay ignored. */
bool gr_interrupt_defer(FILE *output);

/* If a signal has come, records it as the cause of the command's failure. */
void gr_interrupt_blame(void);

/* If a signal has come, ends the process by it, so that a shell's loop stops as usual. */
void gr_interrupt_deliver(void);

#endif
