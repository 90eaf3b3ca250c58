/* Starts the pending requests that wait for the state folder. */
#ifndef GR_SERVER_RPC_SNAPSHOTS_H
#define GR_SERVER_RPC_SNAPSHOTS_H

#include "server/rpc/peer.h"

/* Saves or restores the caller's name `text`. If that is NULL, it saves all of the caller's. */
gpureduce_status gr_snapshots_start(const gr_reply_to *reply_to, gr_persist_request_kind kind,
                                    const char *text, gr_error *error);

/* Removes a persistent name at once, and answers when its snapshots are gone too. */
gpureduce_status gr_snapshots_remove(const gr_reply_to *reply_to, gr_persistent *persistent,
                                     gr_error *error);

#endif
