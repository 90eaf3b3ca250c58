#include "client/cli/io/upload.h"

#include "client/cli/base/report.h"
#include "client/cli/io/local_array.h"
#include "proto/job/job.h"

#include <inttypes.h>

enum { PIECE_BYTES = 4 << 20 };

/* The arrays here have a row for each unit that a piece may not split: a row that is quantised, or
 * else a single value. */
typedef struct upload {
    gr_input *input;
    const gr_remote *remote;
    gpureduce_array target;
    gpureduce_dtype read_as;
    uint64_t first_unit;     /* Where the target starts in the input. */
    gpureduce_array numbers; /* For quantised rows, the index with which a piece is set. */
} upload;

typedef struct piece {
    uint64_t at, units;
    gpureduce_ticket ticket;
} piece;

static gpureduce_dtype type_to_read(const gr_input *input, gpureduce_dtype stored)
{
    if (!gr_dtype_is_quantised(stored))
        return stored;
    bool converts = input->kind != GR_NAMED && gr_dtype_is_integer(input->dtype);
    return converts ? GPUREDUCE_F32 : input->dtype;
}

/* A named array goes in one piece, so that no other client's write can come between two. */
static uint64_t units_per_piece(const upload *self)
{
    uint64_t unit_bytes = gr_row_bytes(self->read_as, self->target.cols);
    uint64_t units = unit_bytes && unit_bytes < PIECE_BYTES ? PIECE_BYTES / unit_bytes : 1;
    return self->input->kind == GR_NAMED || units > self->target.rows ? self->target.rows : units;
}

/* Quantised rows go by `set` even if they are packed already, since that checks their scales. */
static bool start_piece(const upload *self, piece *next)
{
    uint64_t cols = self->target.cols;
    gpureduce_job job =
        gpureduce_job_of(self->numbers.dtype ? GPUREDUCE_SET : GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(NULL, self->read_as, next->units, cols);
    job.out = self->target;
    job.out.offset = next->at * gr_row_bytes(job.out.dtype, cols);
    job.out.rows = next->units;
    job.index = self->numbers;
    job.index.rows = self->numbers.dtype ? next->units : 0;
    uint64_t offset = (self->first_unit + next->at) * gr_row_bytes(self->read_as, cols);
    return gr_input_view(self->input, offset, &job.x) &&
           gr_succeeded(gpureduce_submit(self->remote->client, &job, &next->ticket));
}

static bool finish_piece(const upload *self, const piece *sent)
{
    if (!sent->ticket ||
        gr_succeeded(gpureduce_wait(self->remote->client, sent->ticket, GPUREDUCE_FOREVER)))
        return true;
    if (!gr_remote_met_fault(GPUREDUCE_FAULT_UNQUANTISABLE))
        return false;
    uint64_t row = self->first_unit + sent->at + gpureduce_last_fault()->position;
    return gr_refuse("%s: row %" PRIu64 " cannot be stored as %s: %s", self->input->spec, row + 1,
                     gr_dtype_word(self->target.dtype),
                     gr_dtype_is_quantised(self->read_as)
                         ? "its scale or bias is not finite"
                         : "it holds NaN or infinity, or its scale or bias would overflow");
}

/* The library copies a piece as it is submitted, so the next is read while that one travels. */
static bool send_pieces(const upload *self, uint64_t most)
{
    piece sent = {0};
    for (uint64_t at = 0; at < self->target.rows; at += most) {
        uint64_t left = self->target.rows - at;
        piece next = {.at = at, .units = left < most ? left : most};
        if (!start_piece(self, &next) || !finish_piece(self, &sent))
            return false;
        sent = next;
    }
    return finish_piece(self, &sent);
}

bool gr_upload(gr_input *input, const gr_remote *remote, gpureduce_memory memory,
               uint64_t first_row, gpureduce_array *array)
{
    if (!gr_remote_allocate(remote, memory, array))
        return false;
    gpureduce_allow_staging(remote->client);
    bool by_rows = gr_dtype_is_quantised(array->dtype);
    upload self = {input, remote, *array, type_to_read(input, array->dtype), first_row};
    if (!by_rows) {
        self.first_unit *= array->cols;
        self.target.rows *= array->cols;
        self.target.cols = 1;
    }
    uint64_t most = units_per_piece(&self);
    bool done = (!by_rows || gr_local_row_numbers(most, &self.numbers)) && send_pieces(&self, most);
    gr_local_array_free(&self.numbers);
    return done;
}
