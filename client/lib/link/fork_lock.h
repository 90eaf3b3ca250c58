/* The lock that keeps one thread from forking while another changes a client.
 *
 * The fork handler takes it, so the child always sees a client in a consistent state. Hold it to
 * close one of a client's descriptors, to change its rings, or to change its list of buffers.
 */
#ifndef GR_CLIENT_LIB_LINK_FORK_LOCK_H
#define GR_CLIENT_LIB_LINK_FORK_LOCK_H

void gr_fork_lock(void);
void gr_fork_unlock(void);

#endif
