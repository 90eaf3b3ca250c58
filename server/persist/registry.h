/* The registry of persistent names. It keeps each name, its record in the catalogue and the charge
 * for its files in step. Only the loop thread uses it, unless a comment says otherwise. */
#ifndef GR_SERVER_PERSIST_REGISTRY_H
#define GR_SERVER_PERSIST_REGISTRY_H

#include "server/persist/folder.h"
#include "server/persist/worker.h"
#include "server/store/store.h"

typedef struct gr_registry {
    gr_store *store;
    gr_folder folder;
    gr_worker worker;
    size_t unidentified; /* how many names are */
    uint64_t saves, save_failures;
} gr_registry;

/* What a persistent name has that another lacks. It lasts until the name's files have been deleted,
 * which the worker does, so it never goes while the worker is using it. */
typedef struct gr_persistent {
    gr_registry *registry;
    gr_name *name; /* a reference */
    gr_record_slot *slot;
    gr_charge disk; /* to the owner's account, for both snapshots */
    char stem[GR_STEM_SIZE];
    /* No file says what the name is. It is listed as its stem, until its owner mentions it. */
    bool unidentified;
    bool save_failed;
    atomic_bool removed; /* the worker reads this */
    gr_error refusal;
} gr_persistent;

static inline gr_account *gr_persistent_owner(const gr_persistent *persistent)
{
    return persistent->disk.account;
}

/* The worker gives up its work on a name that has been removed meanwhile. */
static inline gpureduce_status gr_persistent_check_kept(const gr_persistent *persistent,
                                                        gr_error *error)
{
    return persistent->removed ? gr_fail(error, GPUREDUCE_CANCELLED, "the name was removed")
                               : GPUREDUCE_OK;
}

/* Makes a name persistent. `slot` is the record that an earlier daemon has left of it, or NULL.
 * Returns NULL on failure. */
gr_persistent *gr_persistent_new(gr_registry *registry, gr_name *name, gr_record_slot *slot,
                                 gr_error *error);

/* Leaves the record and the files as they are. */
void gr_persistent_free(gr_persistent *persistent);

/* Gives the name a lasting buffer, and the rights and shape in a draft from gr_slot_edit(). */
void gr_persistent_assign(gr_persistent *persistent, gr_record *draft, gr_buffer *buffer);

/* Has a name that lacks a buffer answer with GPUREDUCE_DAMAGED, and logs why. */
void gr_persistent_refuse(gr_persistent *persistent, const char *reason);

/* Charges the owner for files of this size, whatever its limit is. */
void gr_persistent_charge(gr_persistent *persistent, uint64_t bytes);

/* Returns the size of the name's files. Any thread may call this. */
uint64_t gr_persistent_measure(const gr_persistent *persistent);

/* Removes the name, and records that its files must go too. */
void gr_persistent_remove(gr_persistent *persistent);

/* Adds the flags and the time that only a persistent name has. */
void gr_persistent_describe(const gr_persistent *persistent, gpureduce_entry *entry);

/* Adds GPUREDUCE_PERSIST to the flags of a request that makes a name, if that is to be persistent.
 * It also fails if the caller may not make the name. */
gpureduce_status gr_registry_resolve_flags(gr_registry *registry, uid_t caller, const char *text,
                                           bool is_table, uint32_t *flags, gr_error *error);

/* Fails unless the daemon has a state folder. */
gpureduce_status gr_registry_require_folder(const gr_registry *registry, gr_error *error);

/* Gives `buffer` a name, or makes it replace the array that has this name. `flags` have been
 * resolved. `*written_at` receives the time if the name is persistent, and otherwise 0. */
gpureduce_status gr_registry_publish(gr_registry *registry, gr_account *account, const char *text,
                                     uint32_t flags, const gr_name_shape *shape, gr_buffer *buffer,
                                     uint64_t *written_at, gr_error *error);

/* If `text` is the name that one of the caller's unidentified files is for, this names it so. */
gpureduce_status gr_registry_identify(gr_registry *registry, uid_t caller, const char *text,
                                      gr_error *error);

#endif
