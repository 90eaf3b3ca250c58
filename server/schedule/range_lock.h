/* A range lock covers the bytes of a buffer that one operand of a job reads or writes. The
 * scheduler orders all tasks by these locks alone. */
#ifndef GR_SERVER_SCHEDULE_RANGE_LOCK_H
#define GR_SERVER_SCHEDULE_RANGE_LOCK_H

#include "server/store/buffer.h"

typedef struct gr_range_lock {
    /* The scheduler sets these while the lock is held or awaited. */
    gr_list link;    /* in the `readers` or `writers` of the buffer's region */
    uint64_t serial; /* gives the order of the locks in both */
    gr_task *owner;

    gr_buffer *buffer;   /* the lock holds no reference to it */
    uint64_t begin, end; /* byte offsets in the buffer; `end` is excluded */
    bool writes;

    /* These record how the buffer was found, for errors and for gr_bind_is_current(). */
    uint8_t step;
    gr_operand operand;
    uint64_t handle;
    uint64_t generation; /* the name's generation, or 0 if the handle is not to a name */
} gr_range_lock;

/* The result has a meaning only for two locks in the same region. An empty range overlaps nothing.
 */
static inline bool gr_range_locks_overlap(const gr_range_lock *a, const gr_range_lock *b)
{
    return (a->begin > b->begin ? a->begin : b->begin) < (a->end < b->end ? a->end : b->end);
}

#endif
