/* Remembers when this client last wrote to each persistent name. If a name comes back from an older
 * snapshot, the client can then report that, rather than read older data unawares.
 *
 * A reply says when its request wrote, but not to which name. So whenever no reply is outstanding,
 * each name that was written since takes the latest such time. That is exact for a client that
 * waits for each reply, and otherwise errs towards reporting. */
#ifndef GR_CLIENT_LIB_LINK_WRITES_H
#define GR_CLIENT_LIB_LINK_WRITES_H

#include "proto/wire/message.h"

/* It lasts as long as the client. */
typedef struct gr_name_history {
    const char *name;
    uint64_t written_at; /* On the daemon's clock, or 0 for never. */
    bool being_written;
    struct gr_name_history *next; /* Among those that are being written. */
} gr_name_history;

/* All zero at first. */
typedef struct gr_writes {
    void *histories; /* A tsearch() tree. */
    gr_name_history *being_written;
    uint64_t latest;
} gr_writes;

/* Returns the history of a persistent name, or NULL if memory ran out. */
gr_name_history *gr_writes_history(gr_writes *writes, const char *name);

/* Call this once a request that writes these names has been sent. */
void gr_writes_note_sent(gr_writes *writes, gr_name_history *const *histories, size_t count);

static inline void gr_writes_note_reply(gr_writes *writes, const gr_reply *reply)
{
    if (reply->written_at > writes->latest)
        writes->latest = reply->written_at;
}

/* Call this when no reply is outstanding. */
void gr_writes_settle(gr_writes *writes);

/* Fails, once, if the reply to an `open` shows that a write of this client has been lost. */
gpureduce_status gr_writes_check(gr_name_history *history, const gr_reply *reply);

void gr_writes_free(gr_writes *writes);

#endif
