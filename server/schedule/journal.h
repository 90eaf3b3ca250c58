/* The journal lets the next daemon undo the writes to persistent names that a crash cut short.
 *
 * A chain that writes such names runs as a transaction, in several legs under the same locks.
 * Before each step that writes one, a leg of the daemon's own jobs copies what the step may change
 * into the journal's lasting memory. A note in the catalogue then declares the write begun. The
 * notes are withdrawn together when the chain ends, before its locks go and its reply is sent.
 *
 * Without a descriptor store no memory outlives the daemon, so the journal records nothing but the
 * time at which a name changes.
 */
#ifndef GR_SERVER_SCHEDULE_JOURNAL_H
#define GR_SERVER_SCHEDULE_JOURNAL_H

#include "server/schedule/chain.h"

/* Any write of 16 MiB of rows fits the second size, even with a key and a row number for each row
 * of two bytes. The rest keeps small writes from waiting for a large one. */
enum { GR_JOURNAL_BYTES = 128 << 20, GR_MAX_TRANSACTION_BYTES = 113 << 20 };

typedef struct gr_transaction gr_transaction;

/* All zero until it is opened. */
typedef struct gr_journal {
    gr_catalogue *catalogue;
    char *memory;                 /* of GR_JOURNAL_BYTES, or NULL if there is no descriptor store */
    gr_transaction *transactions; /* one for each undo log */
    uint64_t busy;                /* a bit for each of them */
    gr_list spans;
} gr_journal;

/* What the journal knows of one run of a chain. */
typedef struct gr_write_state {
    bool to_begin;               /* the chain writes lasting memory, and has not started */
    uint64_t written_at;         /* when it began to write a persistent name, or 0 */
    gr_transaction *transaction; /* or NULL */
} gr_write_state;

gpureduce_status gr_journal_open(gr_journal *journal, gr_catalogue *catalogue, gr_error *error);
void gr_journal_close(gr_journal *journal);

/* Call this once the chain has its locks. It may give `task` the first leg of a transaction.
 * Returns false if the journal has no room until another transaction ends. */
bool gr_journal_begin(gr_journal *journal, gr_write_state *write, const gr_chain *chain,
                      gr_task *task);

/* Gives a task that has finished a leg its next one. Returns false if there is none. */
bool gr_transaction_continue(gr_transaction *transaction, gr_task *task);

/* Makes the task that of the whole chain again. After a device fault, the notes stay. */
void gr_transaction_end(gr_transaction *transaction, gr_task *task);

/* Returns the job that undoes a note's write to `buffer`. */
gr_job gr_journal_undo_job(const gr_journal *journal, const gr_undo_note *note,
                           const gr_buffer *buffer);

#endif
