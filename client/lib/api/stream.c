#include "client/lib/api/stream.h"

#include "client/lib/api/blocks.h"
#include "client/lib/api/buffers.h"
#include "client/lib/link/calls.h"
#include "client/lib/link/session.h"
#include "proto/job/shapes.h"

#include <inttypes.h>

enum { SLOTS = 4, SLOT_ALIGNMENT = 256, MAX_SLOT_BYTES = 2 << 20, MIN_SLOT_BYTES = 16 << 10 };

typedef struct stream {
    gpureduce_client *client;
    const gr_staged_array *array;
    bool inwards;
    uint64_t piece_bytes; /* As many of the array's units as fit in a slot. */
    /* The pieces between these two offsets in the array are in flight. */
    uint64_t finished, started;
    gr_pending_call *calls[SLOTS];
} stream;

static uint64_t unit_bytes(const gr_staged_array *array)
{
    return gr_row_bytes(array->dtype, array->unit_cols);
}

static uint64_t full_piece_bytes(const gr_staged_array *array)
{
    return array->lease.bytes / SLOTS / unit_bytes(array) * unit_bytes(array);
}

gpureduce_status gr_window_begin(gpureduce_client *client, gr_staged_array *array)
{
    uint64_t slot_bytes = SLOT_ALIGNMENT;
    while (slot_bytes < unit_bytes(array) ||
           (slot_bytes < MAX_SLOT_BYTES && SLOTS * slot_bytes < array->bytes))
        slot_bytes *= 2;
    for (;; slot_bytes /= 2) {
        gpureduce_status status = gr_lease_begin(client, SLOTS * slot_bytes, &array->lease);
        if (status != GPUREDUCE_LIMIT || slot_bytes <= MIN_SLOT_BYTES ||
            slot_bytes / 2 < unit_bytes(array))
            return status;
    }
}

static size_t slot_at(const stream *self, uint64_t at)
{
    return at / self->piece_bytes % SLOTS;
}

/* Returns the part of the window that holds the piece at this offset in the array. */
static gr_lease piece_at(const stream *self, uint64_t at)
{
    const gr_lease *window = &self->array->lease;
    uint64_t left = self->array->bytes - at;
    return (gr_lease){window->block, window->offset + slot_at(self, at) * (window->bytes / SLOTS),
                      left < self->piece_bytes ? left : self->piece_bytes};
}

static gpureduce_status start_piece(stream *self)
{
    gpureduce_client *client = self->client;
    const gr_staged_array *array = self->array;
    gr_lease piece = piece_at(self, self->started);
    uint64_t units = piece.bytes / unit_bytes(array);
    gpureduce_array slot = gpureduce_array_in(piece.block->buffer, piece.offset, array->dtype,
                                              units, array->unit_cols);
    gpureduce_array part =
        gpureduce_array_in(array->whole, self->started, array->dtype, units, array->unit_cols);
    TRY(gr_array_to_wire(client, &part, "the staged array"));
    TRY(gr_array_to_wire(client, &slot, "the staged array"));
    if (self->inwards)
        gr_pinned_fill(client, gr_lease_data(&piece), array->memory + self->started, piece.bytes);

    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = self->inwards ? slot : part;
    job.out = self->inwards ? part : slot;
    gr_request request = {.method = GR_METHOD_JOB, .jobs = &job, .job_count = 1};
    gr_pending_call **call = &self->calls[slot_at(self, self->started)];
    TRY(gr_call_start(client, &request, -1, &(gr_delivery){0}, call));
    /* If the stream is given up, the block must stay taken until the daemon is done with it. */
    (*call)->delivery.piece = piece;
    piece.block->leases++;
    self->started += piece.bytes;
    return GPUREDUCE_OK;
}

static gpureduce_status finish_piece(stream *self)
{
    gpureduce_client *client = self->client;
    gr_pending_call **call = &self->calls[slot_at(self, self->finished)];
    /* A stream that keeps up never sleeps, so the caller gets its chance to interrupt here. */
    bool last = self->array->bytes - self->finished <= self->piece_bytes;
    if ((!last && !gr_poll(&client->poller, -1, 0, 0)) || !gr_call_await(client, *call))
        return FAIL(GPUREDUCE_TIMEOUT,
                    "the copy %s the device timed out after %" PRIu64 " of %" PRIu64 " bytes",
                    self->inwards ? "to" : "from", self->finished, self->array->bytes);
    gpureduce_status status = gr_call_finish(client, *call);
    *call = NULL;
    TRY(status);
    gr_lease piece = piece_at(self, self->finished);
    if (!self->inwards)
        memcpy(self->array->memory + self->finished, gr_lease_data(&piece), piece.bytes);
    self->finished += piece.bytes;
    return GPUREDUCE_OK;
}

/* Starts another piece if a slot is free, and otherwise finishes the oldest. */
static gpureduce_status step(stream *self)
{
    bool can_start =
        self->started < self->array->bytes && !self->calls[slot_at(self, self->started)];
    gpureduce_status status = can_start ? start_piece(self) : finish_piece(self);
    for (size_t slot = 0; status != GPUREDUCE_OK && slot < SLOTS; slot++)
        if (self->calls[slot])
            gr_call_abandon(self->client, self->calls[slot]);
    return status;
}

gpureduce_status gr_stream_in(gpureduce_client *client, const gr_staged_array *array)
{
    stream self = {client, array, .inwards = true, .piece_bytes = full_piece_bytes(array)};
    while (self.finished < array->bytes)
        TRY(step(&self));
    return GPUREDUCE_OK;
}

gpureduce_status gr_stream_out(gpureduce_client *client, gr_staged_array *array,
                               int64_t patience_ms)
{
    stream self = {client, array, .piece_bytes = full_piece_bytes(array),
                   .finished = array->delivered, .started = array->delivered};
    for (; self.finished < array->bytes; array->delivered = self.finished) {
        gr_set_deadline(client, patience_ms);
        TRY(step(&self));
    }
    return GPUREDUCE_OK;
}
