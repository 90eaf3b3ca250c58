/* Tickets, by which the caller refers to jobs that have been sent. */
#ifndef GR_CLIENT_LIB_API_TICKETS_H
#define GR_CLIENT_LIB_API_TICKETS_H

#include "client/lib/link/state.h"

/* Gives the caller a ticket for a call that has been sent. If `ticket` is NULL, waits for the
 * result instead. If that wait times out, gpureduce_last_ticket() returns the ticket. */
gpureduce_status gr_ticket_issue(gpureduce_client *client, gr_pending_call *call,
                                 gpureduce_ticket *ticket);

#endif
