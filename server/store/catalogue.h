/* The catalogue tells the next daemon what the lasting memory holds, and which writes to it were in
 * flight. It lies in a memfd that the descriptor store holds.
 *
 * The daemon may be killed at any instruction, so each change is prepared where nothing reads it,
 * and takes effect by the store of one word. Only the loop thread uses the catalogue.
 *
 * The next daemon may be another version. Any change to what these structs mean, or to the layout
 * of a keyed table or a plan, needs a new GR_CATALOGUE_VERSION. */
#ifndef GR_SERVER_STORE_CATALOGUE_H
#define GR_SERVER_STORE_CATALOGUE_H

#include "proto/wire/message.h"
#include "server/store/arenas.h"

enum {
    GR_CATALOGUE_VERSION = 1,
    GR_CATALOGUE_SLOTS = 1 << 16,
    GR_UNDO_LOGS = 64,
    GR_MAX_UNDO_NOTES = GPUREDUCE_MAX_CHAIN * GPUREDUCE_MAX_OUTPUTS
};

/* The type and shape of a name. A keyed table has no rows. */
typedef struct gr_name_shape {
    gpureduce_dtype dtype;
    uint32_t flags; /* GPUREDUCE_TABLE and GPUREDUCE_KEYED */
    uint64_t rows, cols;
    uint64_t max_rows;
} gr_name_shape;

typedef enum gr_record_state {
    GR_RECORD_UNLOADED, /* the name has only a snapshot */
    GR_RECORD_LIVE,
    GR_RECORD_TORN,   /* a write that could not be undone was cut short, and the memory is gone */
    GR_RECORD_REMOVED /* the name is gone, but its snapshots may not be yet */
} gr_record_state;

/* One persistent name. Times are those of gr_catalogue_now(). */
typedef struct gr_record {
    gr_record_state state;
    uint32_t uid, access;
    bool snapshot_is_bad; /* the latest snapshot must not take the place of the one before it */
    gr_name_shape shape;
    gr_place place;    /* of its array, or of a keyed table's block */
    uint64_t capacity; /* of that block */
    uint64_t saved_at; /* the moment of its snapshot, or 0 if it has none */
    gr_lost_writes lost;
    char name[GR_TEXT_MAX + 1];
} gr_record;

typedef struct gr_record_slot {
    uint64_t current; /* 0 if the slot is free, or else one more than the version that is valid */
    uint64_t written_at; /* when the latest change began */
    gr_record versions[2];
} gr_record_slot;

typedef enum gr_undo_method {
    GR_UNDO_NOTHING, /* the write is too large to be undone */
    GR_UNDO_RANGE,   /* the journal has a copy of the whole array */
    GR_UNDO_ROWS     /* it has the write's ids, and what keep_rows made of them */
} gr_undo_method;

/* One array that a chain writes, and where its old contents are kept. */
typedef struct gr_undo_note {
    gr_undo_method method;
    uint32_t slot;
    gr_place place; /* if the slot's record has another by now, the note means nothing */
    gpureduce_dtype dtype, id_dtype;
    uint64_t offset, rows, cols;
    uint64_t id_count;
    uint64_t kept_at; /* an offset in the journal */
} gr_undo_note;

/* The writes of one chain in flight, of which the first `begun` may have changed their arrays. */
typedef struct gr_undo_log {
    uint64_t begun;
    gr_undo_note notes[GR_MAX_UNDO_NOTES];
} gr_undo_log;

/* The contents of the memfd. Every version starts with its number. */
typedef struct gr_catalogue_memory {
    uint64_t version;
    char backend[16];
    uint64_t clock, created_at;
    uint64_t slots_used; /* no later slot has ever been taken */
    gr_place journal;
    gr_undo_log logs[GR_UNDO_LOGS];
    gr_record_slot slots[GR_CATALOGUE_SLOTS];
} gr_catalogue_memory;

typedef struct gr_catalogue {
    gr_catalogue_memory *memory; /* NULL in a daemon that has no state folder */
    uint64_t first_free;         /* no earlier slot is free */
} gr_catalogue;

/* Opens the descriptor store's catalogue, or else makes an empty one. Call gr_catalogue_close()
 * after a failure too. */
gpureduce_status gr_catalogue_open(gr_catalogue *catalogue, gr_fd_store *fd_store,
                                   const char *backend, gr_error *error);
void gr_catalogue_close(gr_catalogue *catalogue);

/* Returns the time in microseconds since 1970, but always a later one than before. */
uint64_t gr_catalogue_now(gr_catalogue *catalogue);

/* Returns a slot that holds `record`, or NULL. */
gr_record_slot *gr_catalogue_add(gr_catalogue *catalogue, const gr_record *record, gr_error *error);
void gr_catalogue_remove(gr_catalogue *catalogue, gr_record_slot *slot);

/* Stores a word after all earlier stores, and before all later ones. */
static inline void gr_catalogue_commit(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline const gr_record *gr_slot_record(const gr_record_slot *slot)
{
    return &slot->versions[slot->current - 1];
}

/* Returns a copy of the slot's record, which takes its place at gr_slot_commit(). */
static inline gr_record *gr_slot_edit(gr_record_slot *slot)
{
    gr_record *draft = &slot->versions[slot->current % 2];
    *draft = *gr_slot_record(slot);
    return draft;
}

static inline void gr_slot_commit(gr_record_slot *slot)
{
    gr_catalogue_commit(&slot->current, slot->current % 2 + 1);
}

static inline bool gr_slot_is_unsaved(const gr_record_slot *slot)
{
    const gr_record *record = gr_slot_record(slot);
    return record->state == GR_RECORD_LIVE && slot->written_at > record->saved_at;
}

#endif
