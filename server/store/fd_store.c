#include "server/store/fd_store.h"

#include "proto/base/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* All names must fit one environment variable of 128 KiB, so they are short. */
#define PREFIX "gr-"

/* The units' FileDescriptorStoreMax=. Only from version 254 on does systemd tell, in $FDSTORE. */
enum { USUAL_CAPACITY = 8192 };

typedef struct gr_inherited {
    uint32_t number;
    int fd;
} inherited;

bool gr_fd_store_named(const char *name)
{
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0;
}

static void inherit(gr_fd_store *fd_store, const char *name, int fd)
{
    uint32_t number = (uint32_t)strtoul(name + strlen(PREFIX), NULL, 10);
    fd_store->inherited[fd_store->inherited_count++] = (inherited){number, fd};
    fd_store->count++;
    if (number > fd_store->last_number)
        fd_store->last_number = number;
}

gpureduce_status gr_fd_store_init(gr_fd_store *fd_store, bool wanted, gr_error *error)
{
    const char *capacity = getenv("FDSTORE");
    *fd_store = (gr_fd_store){0};
    if (wanted && getenv("NOTIFY_SOCKET"))
        fd_store->capacity = capacity ? strtoul(capacity, NULL, 10) : USUAL_CAPACITY;

    char **names = NULL;
    int count = sd_listen_fds_with_names(0, &names);
    if (count <= 0)
        return count ? gr_fail_errno(error, -count, "cannot read LISTEN_FDS") : GPUREDUCE_OK;
    fd_store->inherited = calloc((size_t)count, sizeof *fd_store->inherited);
    for (int i = 0; i < count; i++) {
        if (fd_store->inherited && gr_fd_store_named(names[i]))
            inherit(fd_store, names[i], SD_LISTEN_FDS_START + i);
        free(names[i]);
    }
    free(names);
    return fd_store->inherited ? GPUREDUCE_OK
                               : gr_fail_errno(error, ENOMEM, "cannot read LISTEN_FDS");
}

void gr_fd_store_destroy(gr_fd_store *fd_store)
{
    free(fd_store->inherited);
    *fd_store = (gr_fd_store){0};
}

/* Without FDPOLL=0, systemd would close a GPU's descriptor, which polls as failed. */
gpureduce_status gr_fd_store_add(gr_fd_store *fd_store, uint32_t number, int fd, gr_error *error)
{
    if (!fd_store->capacity)
        return GPUREDUCE_OK;
    if (fd_store->count >= fd_store->capacity)
        return gr_fail(error, GPUREDUCE_LIMIT,
                       "the limit FileDescriptorStoreMax= of the daemon's unit is %zu, and "
                       "persistent names need one more descriptor",
                       fd_store->capacity);
    char notice[64];
    snprintf(notice, sizeof notice, "FDSTORE=1\nFDPOLL=0\nFDNAME=" PREFIX "%" PRIu32, number);
    int result = sd_pid_notify_with_fds(0, 0, notice, &fd, 1);
    if (result < 0)
        return gr_fail_errno(error, -result, "cannot hand a descriptor to systemd");
    fd_store->count++;
    return GPUREDUCE_OK;
}

static void send_removal(gr_fd_store *fd_store, uint32_t number)
{
    sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=" PREFIX "%" PRIu32, number);
    fd_store->count--;
}

void gr_fd_store_remove(gr_fd_store *fd_store, uint32_t number)
{
    if (fd_store->capacity)
        send_removal(fd_store, number);
}

int gr_fd_store_claim(gr_fd_store *fd_store, uint32_t number)
{
    for (size_t i = 0; fd_store->capacity && i < fd_store->inherited_count; i++) {
        inherited found = fd_store->inherited[i];
        if (found.number == number) {
            fd_store->inherited[i] = fd_store->inherited[--fd_store->inherited_count];
            return found.fd;
        }
    }
    return -1;
}

void gr_fd_store_discard_unclaimed(gr_fd_store *fd_store)
{
    while (fd_store->inherited_count) {
        inherited unclaimed = fd_store->inherited[--fd_store->inherited_count];
        send_removal(fd_store, unclaimed.number);
        close(unclaimed.fd);
    }
}
