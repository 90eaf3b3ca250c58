/* A frame is one encoded request or reply. The socket and the rings carry it whole, as bytes. */
#ifndef GR_PROTO_TRANSPORT_FRAME_H
#define GR_PROTO_TRANSPORT_FRAME_H

/* The size of the largest frame, in bytes. A request with the longest chain fits. */
enum { GR_FRAME_MAX = 16384 };

#endif
