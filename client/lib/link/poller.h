/* Every sleep of the library, which goes through the caller's own poll function if there is one. */
#ifndef GR_CLIENT_LIB_LINK_POLLER_H
#define GR_CLIENT_LIB_LINK_POLLER_H

#include <gpureduce/client.h>

#include <stdbool.h>

typedef struct gr_poller {
    gpureduce_poll_fn *poll; /* This is NULL unless the caller gave one. */
    void *context;
    bool interrupted; /* The caller's function has asked the public function in progress to end. */
} gr_poller;

/* Sleeps until `fd` has one of the `events`, or the deadline passes. It may return early. An `fd`
 * of -1 has no events. Returns false if the caller has interrupted. */
bool gr_poll(gr_poller *poller, int fd, short events, int64_t deadline);

#endif
