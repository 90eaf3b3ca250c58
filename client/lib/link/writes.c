#include "client/lib/link/writes.h"

#include "client/lib/link/errors.h"
#include "proto/base/date.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const gr_name_history *)left)->name, ((const gr_name_history *)right)->name);
}

gr_name_history *gr_writes_history(gr_writes *writes, const char *name)
{
    gr_name_history *const *found =
        tfind(&(gr_name_history){.name = name}, &writes->histories, compare_names);
    if (found)
        return *found;
    size_t size = strlen(name) + 1;
    gr_name_history *history = malloc(sizeof *history + size);
    if (!history)
        return NULL;
    *history = (gr_name_history){.name = memcpy(history + 1, name, size)};
    if (tsearch(history, &writes->histories, compare_names))
        return history;
    free(history);
    return NULL;
}

void gr_writes_note_sent(gr_writes *writes, gr_name_history *const *histories, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (histories[i]->being_written)
            continue;
        histories[i]->being_written = true;
        histories[i]->next = writes->being_written;
        writes->being_written = histories[i];
    }
}

void gr_writes_settle(gr_writes *writes)
{
    for (gr_name_history *history = writes->being_written; history; history = history->next) {
        history->being_written = false;
        if (writes->latest > history->written_at)
            history->written_at = writes->latest;
    }
    writes->being_written = NULL;
    writes->latest = 0;
}

gpureduce_status gr_writes_check(gr_name_history *history, const gr_reply *reply)
{
    if (history->written_at <= reply->lost.after || history->written_at >= reply->lost.before)
        return GPUREDUCE_OK;
    history->written_at = 0;
    if (!reply->lost.after)
        return FAIL(
            GPUREDUCE_RESTARTED,
            "\"%.120s\" was made anew since the daemon restarted, and lacks what this client "
            "wrote to it",
            history->name);
    return FAIL(
        GPUREDUCE_RESTARTED,
        "\"%.120s\" came back as it was saved at %s, and lacks what this client wrote to it "
        "since",
        history->name, gr_date_of(reply->lost.after).text);
}

void gr_writes_free(gr_writes *writes)
{
    tdestroy(writes->histories, free);
}
