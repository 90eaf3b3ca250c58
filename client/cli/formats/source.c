#include "client/cli/formats/source.h"

#include "client/cli/formats/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_CAPACITY = 65536, SNIFFED_BYTES = 64 };

static bool read_whole(gr_source *source, int fd)
{
    size_t capacity = 0;
    for (size_t size = 0;;) {
        if (size == capacity) {
            capacity = capacity ? 2 * capacity : FIRST_CAPACITY;
            void *grown = realloc(source->memory, capacity);
            if (!grown)
                return gr_refuse("%s: memory ran out after %zu bytes", source->name, size);
            source->memory = grown;
        }
        ssize_t got = read(fd, (char *)source->memory + size, capacity - size);
        if (got < 0 && errno != EINTR)
            return gr_refuse("cannot read %s: %s", source->name, strerror(errno));
        if (got == 0) {
            source->bytes = (gr_span){source->memory, size};
            return true;
        }
        size += got > 0 ? (size_t)got : 0;
    }
}

static bool map_whole(gr_source *source, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || lseek(fd, 0, SEEK_CUR) != 0)
        return false;
    void *memory = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    source->memory = memory;
    source->mapped_size = (size_t)status.st_size;
    source->bytes = (gr_span){memory, source->mapped_size};
    return true;
}

bool gr_source_open(gr_source *source, const char *path)
{
    bool standard = strcmp(path, "-") == 0;
    *source = (gr_source){.name = standard ? "standard input" : path};
    int fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return gr_refuse("cannot open %s: %s", path, strerror(errno));
    if (isatty(fd))
        gr_note("reading numbers from the terminal; end them with Ctrl-D");
    bool done = map_whole(source, fd) || read_whole(source, fd);
    if (!standard)
        close(fd);
    return done;
}

void gr_source_close(gr_source *source)
{
    if (source->mapped_size)
        munmap(source->memory, source->mapped_size);
    else
        free(source->memory);
    *source = (gr_source){.name = source->name};
}

void gr_source_report(gr_source *source, const char *verb, size_t position)
{
    if (source->mapped_size)
        madvise(source->memory, source->mapped_size, MADV_DONTNEED);
    source->passed = position;
    gr_progress(verb, source->name, position, source->bytes.length);
}

static bool opens_with(gr_span bytes, const char *magic, size_t length)
{
    return bytes.length >= length && memcmp(bytes.at, magic, length) == 0;
}

static bool check_not_packed(const gr_source *source)
{
    static const struct {
        const char *magic, *kind, *advice;
    } kinds[] = {
        {"\x1F\x8B", "gzip data", "Unpack it into a pipe: zcat FILE | gpureduce ... -"},
        {"\x28\xB5\x2F\xFD", "zstd data", "Unpack it into a pipe: zstdcat FILE | gpureduce ... -"},
        {"\xFD\x37zXZ", "xz data", "Unpack it into a pipe: xzcat FILE | gpureduce ... -"},
        {"PK\3\4", "a zip archive, such as .npz or .xlsx", "Save one array as .npy, or as CSV."},
        {"\xD0\xCF\x11\xE0", "an Office document", "Save it as CSV."},
        {"PAR1\x15", "a Parquet file", "Save it as .npy or CSV."},
        {"\x89HDF", "an HDF5 file", "Save one array as .npy."},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (opens_with(source->bytes, kinds[i].magic, strlen(kinds[i].magic)))
            return gr_refuse("%s is %s, not .npy or text", source->name, kinds[i].kind) ||
                   gr_hint("%s", kinds[i].advice);
    return true;
}

/* Without a byte-order mark, UTF-16 shows by its ASCII: every other byte is zero. */
static bool has_zero_halves(gr_span bytes, size_t parity)
{
    size_t units = (bytes.length < SNIFFED_BYTES ? bytes.length : SNIFFED_BYTES) / 2;
    size_t ascii = 0;
    for (size_t i = 0; i < units; i++)
        ascii += !bytes.at[2 * i + parity] && bytes.at[2 * i + 1 - parity];
    return 2 * ascii > units;
}

static bool convert(gr_source *source, size_t unit, bool big_endian)
{
    gr_span wide = source->bytes;
    if (wide.length % unit)
        return gr_refuse("%s is truncated: it ends within a UTF-%zu character", source->name,
                         8 * unit);
    char *utf8 = malloc(wide.length / 2 * 3 + 1);
    if (!utf8)
        return gr_refuse("%s: memory ran out", source->name);
    size_t length = gr_utf8_from_wide(utf8, wide, unit, big_endian);
    gr_source_close(source);
    source->memory = utf8;
    source->bytes = (gr_span){utf8, length};
    return true;
}

bool gr_source_decode(gr_source *source)
{
    gr_span bytes = source->bytes;
    bool done = true;
    if (!check_not_packed(source))
        return false;
    if (opens_with(bytes, "\xFF\xFE\0\0", 4) || opens_with(bytes, "\0\0\xFE\xFF", 4))
        done = convert(source, 4, !bytes.at[0]);
    else if (opens_with(bytes, "\xFF\xFE", 2) || has_zero_halves(bytes, 1))
        done = convert(source, 2, false);
    else if (opens_with(bytes, "\xFE\xFF", 2) || has_zero_halves(bytes, 0))
        done = convert(source, 2, true);
    if (done)
        gr_span_take(&source->bytes, "\uFEFF");
    return done;
}
