#include "server/store/catalogue.h"

#include "proto/base/system.h"
#include "server/base/log.h"
#include "server/base/loop.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(gr_record_slot) == 752 && sizeof(gr_undo_note) == 88,
               "a change of layout needs a new GR_CATALOGUE_VERSION");

static gpureduce_status map(gr_catalogue *catalogue, int fd, gr_error *error)
{
    void *memory = mmap(NULL, sizeof *catalogue->memory, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return gr_fail_errno(error, errno, "cannot map the catalogue of persistent names");
    catalogue->memory = memory;
    return GPUREDUCE_OK;
}

static gpureduce_status map_inherited(gr_catalogue *catalogue, int fd, const char *backend,
                                      gr_error *error)
{
    uint64_t version = 0;
    struct stat status;
    if (pread(fd, &version, sizeof version, 0) < 0 || fstat(fd, &status) != 0)
        return gr_fail_errno(error, errno, "cannot read their catalogue");
    if (version != GR_CATALOGUE_VERSION || status.st_size != sizeof *catalogue->memory)
        return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                       "their catalogue has version %" PRIu64 ", but this daemon reads version %d",
                       version, GR_CATALOGUE_VERSION);
    TRY(map(catalogue, fd, error));
    if (strcmp(catalogue->memory->backend, backend) != 0)
        return gr_fail(error, GPUREDUCE_UNSUPPORTED, "they are on the %s back end",
                       catalogue->memory->backend);
    return GPUREDUCE_OK;
}

static gpureduce_status fill_new(gr_catalogue *catalogue, int fd, const char *backend,
                                 gr_error *error)
{
    if (fd < 0 || ftruncate(fd, sizeof *catalogue->memory) != 0)
        return gr_fail_errno(error, errno, "cannot make the catalogue of persistent names");
    TRY(map(catalogue, fd, error));
    catalogue->memory->version = GR_CATALOGUE_VERSION;
    catalogue->memory->created_at = gr_catalogue_now(catalogue);
    snprintf(catalogue->memory->backend, sizeof catalogue->memory->backend, "%s", backend);
    return GPUREDUCE_OK;
}

gpureduce_status gr_catalogue_open(gr_catalogue *catalogue, gr_fd_store *fd_store,
                                   const char *backend, gr_error *error)
{
    *catalogue = (gr_catalogue){0};
    int fd = gr_fd_store_claim(fd_store, GR_KEPT_CATALOGUE);
    if (fd >= 0) {
        gpureduce_status status = map_inherited(catalogue, fd, backend, error);
        close(fd);
        if (status == GPUREDUCE_OK)
            return status;
        gr_log(GR_WARNING, "the names in memory are replaced by their snapshots, because %s",
               error->message);
        gr_catalogue_close(catalogue);
        gr_fd_store_remove(fd_store, GR_KEPT_CATALOGUE);
    }
    fd = memfd_create("gpureduce-catalogue", MFD_CLOEXEC);
    gpureduce_status status = fill_new(catalogue, fd, backend, error);
    if (status == GPUREDUCE_OK)
        status = gr_fd_store_add(fd_store, GR_KEPT_CATALOGUE, fd, error);
    if (fd >= 0)
        close(fd);
    return status;
}

void gr_catalogue_close(gr_catalogue *catalogue)
{
    if (catalogue->memory)
        munmap(catalogue->memory, sizeof *catalogue->memory);
    catalogue->memory = NULL;
}

uint64_t gr_catalogue_now(gr_catalogue *catalogue)
{
    uint64_t now = gr_wall_clock_us();
    return catalogue->memory->clock = MAX(now, catalogue->memory->clock + 1);
}

gr_record_slot *gr_catalogue_add(gr_catalogue *catalogue, const gr_record *record, gr_error *error)
{
    gr_catalogue_memory *memory = catalogue->memory;
    while (catalogue->first_free < GR_CATALOGUE_SLOTS &&
           memory->slots[catalogue->first_free].current)
        catalogue->first_free++;
    if (catalogue->first_free == GR_CATALOGUE_SLOTS) {
        gr_error_set(error, GPUREDUCE_LIMIT, "a daemon has at most %d persistent names",
                     GR_CATALOGUE_SLOTS);
        return NULL;
    }
    gr_record_slot *slot = &memory->slots[catalogue->first_free];
    memory->slots_used = MAX(memory->slots_used, catalogue->first_free + 1);
    *slot = (gr_record_slot){.versions = {*record}};
    gr_slot_commit(slot);
    return slot;
}

void gr_catalogue_remove(gr_catalogue *catalogue, gr_record_slot *slot)
{
    gr_catalogue_commit(&slot->current, 0);
    catalogue->first_free = MIN(catalogue->first_free, (uint64_t)(slot - catalogue->memory->slots));
}
