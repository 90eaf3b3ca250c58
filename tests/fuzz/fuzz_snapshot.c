/* Starts a server on a state folder whose only snapshot is the input. The name must then be either
 * refused or served, and one that is served must be saved again without an error.
 *
 * Drawn inputs have a right checksum over doubtful contents, so they reach what lies behind it. */
#include "server/base/log.h"
#include "server/persist/snapshot.h"
#include "server/server.h"
#include "tests/fuzz/target.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#define NAME "fuzz"
enum { UID = 1000 };

static char folder[] = "/tmp/gpureduce-fuzz-XXXXXX";

static void remove_folder(void)
{
    rmdir(folder);
}

static void write_snapshot(const uint8_t *data, size_t size)
{
    if (strstr(folder, "XXXXXX"))
        GR_EXPECT(mkdtemp(folder) && atexit(remove_folder) == 0);
    char stem[GR_STEM_SIZE];
    char path[sizeof folder + GR_FILE_NAME_SIZE];
    gr_stem_of(UID, NAME, stem);
    snprintf(path, sizeof path, "%s/%s.safetensors", folder, stem);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    GR_EXPECT(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    close(fd);
}

static gr_server *start_server(void)
{
    static const char *const settings[][2] = {{"backend", "cpu"},
                                              {"threads", "1"},
                                              {"state-dir", folder},
                                              {"max-device-bytes", "16M"},
                                              {"max-scratch-bytes", "64M"},
                                              {"max-requests", "1"},
                                              {"max-connections", "1"},
                                              {"max-prepared-jobs", "1"},
                                              {"spin-us", "0"}};
    gr_config config;
    gr_error error;
    gr_server *server = NULL;
    gr_log_set_level(GR_SILENT);
    gr_config_defaults(&config);
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        GR_EXPECT(gr_config_set(&config, settings[i][0], settings[i][1], &error) == GPUREDUCE_OK);
    GR_EXPECT(gr_server_new(&config, NULL, &server, &error) == GPUREDUCE_OK);
    return server;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    write_snapshot(data, size);
    gr_server *server = start_server();
    gr_server_finish_round(server);
    GR_EXPECT(server->store.names.count == 1);
    const gr_name *name = GR_CONTAINER(server->store.names.list.next, gr_name, link);
    GR_EXPECT(name->uid == UID && !name->buffer != !name->refusal);
    if (name->buffer) {
        name->persistent->slot->written_at = gr_catalogue_now(&server->store.catalogue);
        GR_EXPECT(gr_server_save_last_changes(server));
    }
    gr_error error;
    GR_EXPECT(
        !gr_folder_remove(&server->persistence.registry.folder, name->persistent->stem, &error));
    gr_server_free(server);
    return 0;
}

static uint64_t draw_count(gr_random *random)
{
    return gr_random_below(random, 16) ? gr_random_below(random, 12)
                                       : UINT64_C(1) << gr_random_below(random, 63);
}

static gr_snapshot draw_header(gr_random *random)
{
    static const uint32_t kinds[] = {0, GPUREDUCE_TABLE, GPUREDUCE_TABLE | GPUREDUCE_KEYED};
    gr_snapshot snapshot = {.name = NAME, .uid = UID};
    gr_name_shape *shape = &snapshot.shape;
    shape->dtype = (gpureduce_dtype)gr_random_between(random, GPUREDUCE_F32, GPUREDUCE_INT4);
    shape->flags = kinds[gr_random_below(random, 3)];
    shape->cols = draw_count(random);
    shape->max_rows = gr_random_below(random, 4) ? 0 : draw_count(random);
    *(shape->flags & GPUREDUCE_KEYED ? &snapshot.keys : &shape->rows) = draw_count(random);
    snapshot.capacity = draw_count(random);
    snapshot.saved_at = draw_count(random);
    snapshot.access = gr_access_of((uint32_t)gr_random_below(random, 3) * GPUREDUCE_OTHERS_READ);
    gr_snapshot_lay_out(&snapshot);
    return snapshot;
}

/* Small numbers make keys repeat and indices fit, and all bits set make a scale NaN. */
static void draw_tensor(gr_random *random, gr_tensor *tensor, uint8_t *file, size_t size)
{
    if (tensor->offset > size || tensor->bytes > size - tensor->offset)
        return;
    uint64_t bound = 2 + gr_random_below(random, 200);
    for (uint64_t at = 0; at < tensor->bytes; at += sizeof(int64_t)) {
        int64_t word = (int64_t)gr_random_below(random, bound) - 1;
        uint64_t left = tensor->bytes - at;
        memcpy(file + tensor->offset + at, &word, left < sizeof word ? left : sizeof word);
    }
    tensor->hash = XXH3_64bits(file + tensor->offset, tensor->bytes);
}

size_t gr_fuzz_draw(gr_random *random, uint8_t *data, size_t capacity)
{
    gr_snapshot snapshot = draw_header(random);
    size_t size = snapshot.file_bytes < capacity ? snapshot.file_bytes : capacity;
    memset(data, 0, size);
    for (size_t i = 0; i < snapshot.tensor_count; i++)
        draw_tensor(random, &snapshot.tensors[i], data, size);
    gr_file header = {.fd = memfd_create("header", MFD_CLOEXEC)};
    gr_error error;
    GR_EXPECT(gr_snapshot_write_header(&snapshot, &header, &error) == GPUREDUCE_OK);
    GR_EXPECT(pread(header.fd, data, size, 0) >= 0);
    close(header.fd);
    return size;
}
