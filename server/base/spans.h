/* First-fit allocation of ranges of bytes, from a list of those in use that is sorted by offset. */
#ifndef GR_SERVER_BASE_SPANS_H
#define GR_SERVER_BASE_SPANS_H

#include "proto/base/list.h"

#include <stdint.h>

/* Unlinking a span frees its bytes. */
typedef struct gr_span {
    gr_list link;
    uint64_t offset, bytes;
} gr_span;

/* Gives `span` the lowest free offset from `lowest` on at which its bytes end by `end`, and adds it
 * to the list. Returns false if there is none. */
static inline bool gr_spans_fit(gr_list *spans, gr_span *span, uint64_t lowest, uint64_t end)
{
    gr_list *at = spans->next;
    for (; at != spans; at = at->next) {
        const gr_span *used = GR_CONTAINER(at, gr_span, link);
        if (lowest + span->bytes <= used->offset)
            break;
        if (lowest < used->offset + used->bytes)
            lowest = used->offset + used->bytes;
    }
    if (lowest + span->bytes > end)
        return false;
    span->offset = lowest;
    gr_list_append(at, &span->link);
    return true;
}

#endif
