#include "server/store/reply_slots.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

gpureduce_status gr_reply_slots_init(gr_reply_slots *slots, gr_backend *backend, size_t count,
                                     gr_error *error)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    *slots = (gr_reply_slots){.backend = backend,
                              .bytes = (count * GPUREDUCE_MAX_INLINE / page + 1) * page};
    slots->free = malloc((count + 1) * sizeof *slots->free);
    void *memory =
        mmap(NULL, slots->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    slots->memory = memory == MAP_FAILED ? NULL : memory;
    if (!slots->free || !slots->memory)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for %zu results", count);
    while (slots->pinned < slots->bytes) {
        size_t left = slots->bytes - slots->pinned;
        size_t piece = left < GR_PIN_PIECE ? left : GR_PIN_PIECE;
        gpureduce_status status =
            backend->ops->pin(backend, slots->memory + slots->pinned, piece, error);
        if (status != GPUREDUCE_OK)
            return status;
        slots->pinned += piece;
    }
    while (count--)
        gr_reply_slots_put(slots, slots->memory + count * GPUREDUCE_MAX_INLINE);
    return GPUREDUCE_OK;
}

void gr_reply_slots_destroy(gr_reply_slots *slots)
{
    for (size_t at = 0; at < slots->pinned; at += GR_PIN_PIECE)
        slots->backend->ops->unpin(slots->backend, slots->memory + at);
    if (slots->memory)
        munmap(slots->memory, slots->bytes);
    free(slots->free);
}
