/* The format of a snapshot, which docs/persistence.md describes. This reads and writes its header,
 * and trusts nothing that it reads. */
#ifndef GR_SERVER_PERSIST_SNAPSHOT_H
#define GR_SERVER_PERSIST_SNAPSHOT_H

#include "server/persist/folder.h"
#include "server/store/catalogue.h"

enum { GR_SNAPSHOT_VERSION = 1, GR_MAX_TENSORS = 2 };

typedef struct gr_tensor {
    const char *name;
    gpureduce_array array;  /* only its type and shape */
    uint64_t offset, bytes; /* in the file */
    uint64_t hash;          /* XXH3 of those bytes, once they have been written or read */
} gr_tensor;

typedef struct gr_snapshot {
    char name[GR_TEXT_MAX + 1];
    uid_t uid;
    uint32_t access;
    gr_name_shape shape;
    uint64_t keys, capacity; /* of a keyed table */
    uint64_t saved_at;
    uint64_t checksum; /* of a snapshot that was read */

    /* A plan has its index, a keyed table its keys and then its rows, and any other its rows. */
    gr_tensor tensors[GR_MAX_TENSORS];
    size_t tensor_count;
    uint64_t file_bytes;
} gr_snapshot;

/* Works out the tensors and the file's size from the other fields. */
void gr_snapshot_lay_out(gr_snapshot *snapshot);

/* The tensors' hashes must be known. */
gpureduce_status gr_snapshot_write_header(const gr_snapshot *snapshot, const gr_file *file,
                                          gr_error *error);

/* Fails with GPUREDUCE_DAMAGED if the file is no snapshot that this daemon reads, or belongs under
 * another stem. */
gpureduce_status gr_snapshot_read_header(gr_snapshot *snapshot, const gr_file *file,
                                         const char *stem, gr_error *error);

/* Compares the checksum with the header and the tensors' hashes. */
gpureduce_status gr_snapshot_verify(const gr_snapshot *snapshot, gr_error *error);

#endif
