/* Maps or reads an input file, and converts its text to UTF-8. */
#include "client/cli/formats/file_source.h"

#include "client/cli/base/report.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { WINDOW_BYTES = 1 << 20, SNIFFED_BYTES = 64 };

static bool end_stream(gr_file_source *source)
{
    int status = Z_OK;
    const char *message = gzerror(source->stream, &status);
    /* The message opens with zlib's own name for the descriptor. */
    const char *cause = strstr(message, ": ");
    if (status != Z_OK)
        return gr_refuse("cannot read %s: %s", source->name, cause ? cause + 2 : message);
    gzclose(source->stream);
    source->stream = NULL;
    return true;
}

bool gr_file_source_extend(gr_file_source *source)
{
    size_t start = source->memory ? (size_t)(source->bytes.at - (char *)source->memory) : 0;
    size_t size = start + source->bytes.length;
    size_t wanted = MAX(size, WINDOW_BYTES);
    char *grown = realloc(source->memory, size + wanted);
    if (!grown)
        return gr_refuse("%s: memory ran out after %zu bytes", source->name, size);
    size_t got = gzfread(grown + size, 1, wanted, source->stream);
    source->memory = grown;
    source->bytes = (gr_string_view){grown + start, source->bytes.length + got};
    return got == wanted || end_stream(source);
}

bool gr_file_source_complete(gr_file_source *source)
{
    while (source->stream)
        if (!gr_file_source_extend(source))
            return false;
    return true;
}

bool gr_file_source_slide(gr_file_source *source, const char *from, gr_file_source *next)
{
    size_t kept = (size_t)(source->bytes.at + source->bytes.length - from);
    *next = (gr_file_source){.name = source->name, .stream = source->stream};
    source->stream = NULL;
    next->memory = malloc(kept + 1);
    if (!next->memory)
        return gr_refuse("%s: memory ran out", source->name);
    next->bytes = (gr_string_view){memcpy(next->memory, from, kept), kept};
    gr_progress("reading", source->name, 0, 0);
    return gr_file_source_extend(next);
}

static bool map_whole(gr_file_source *source, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || lseek(fd, 0, SEEK_CUR) != 0 ||
        !gzdirect(source->stream))
        return false;
    void *memory = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    /* zlib has read ahead, and other processes may share the position of standard input. */
    lseek(fd, 0, SEEK_SET);
    source->memory = memory;
    source->mapped_size = (size_t)status.st_size;
    source->bytes = (gr_string_view){memory, source->mapped_size};
    return true;
}

bool gr_file_source_open(gr_file_source *source, const char *path)
{
    bool standard = strcmp(path, "-") == 0;
    *source = (gr_file_source){.name = standard ? "standard input" : path};
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return gr_refuse("cannot open %s: %s", source->name, strerror(errno));
    if (isatty(fd))
        gr_note("reading numbers from the terminal; end them with Ctrl-D");
    source->stream = gzdopen(fd, "r");
    if (!source->stream) {
        close(fd);
        return gr_refuse("%s: memory ran out", source->name);
    }
    return map_whole(source, fd) ? end_stream(source) : gr_file_source_extend(source);
}

void gr_file_source_close(gr_file_source *source)
{
    if (source->mapped_size)
        munmap(source->memory, source->mapped_size);
    else
        free(source->memory);
    gzclose(source->stream);
    *source = (gr_file_source){.name = source->name};
}

void gr_file_source_report(gr_file_source *source, const char *verb, size_t position)
{
    /* Only the pages since the last report are released, because releasing all of them each time
     * would take quadratic time. If a new pass has begun, they are those up to the end. */
    size_t from = source->passed - source->passed % (size_t)sysconf(_SC_PAGESIZE);
    size_t to = position < source->passed ? source->mapped_size : position;
    if (source->mapped_size)
        madvise((char *)source->memory + from, to - from, MADV_DONTNEED);
    source->passed = position;
    gr_progress(verb, source->name, position, source->stream ? 0 : source->bytes.length);
}

static bool opens_with(gr_string_view bytes, const char *magic, size_t length)
{
    return bytes.length >= length && memcmp(bytes.at, magic, length) == 0;
}

static bool check_not_binary(const gr_file_source *source)
{
    static const struct {
        const char *magic, *kind, *advice;
    } kinds[] = {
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

/* Recognises UTF-16 that has no byte-order mark by its ASCII characters, in which every other byte
 * is zero. `parity` is the position of that zero: 1 for little-endian and 0 for big-endian. */
static bool has_zero_halves(gr_string_view bytes, size_t parity)
{
    size_t units = (bytes.length < SNIFFED_BYTES ? bytes.length : SNIFFED_BYTES) / 2;
    size_t ascii = 0;
    for (size_t i = 0; i < units; i++)
        ascii += !bytes.at[2 * i + parity] && bytes.at[2 * i + 1 - parity];
    return 2 * ascii > units;
}

/* Returns iconv's name for the encoding if the text is UTF-16 or UTF-32, and otherwise NULL. */
static const char *wide_encoding_of(gr_string_view bytes)
{
    if (opens_with(bytes, "\xFF\xFE\0\0", 4))
        return "UTF-32LE";
    if (opens_with(bytes, "\0\0\xFE\xFF", 4))
        return "UTF-32BE";
    if (opens_with(bytes, "\xFF\xFE", 2) || has_zero_halves(bytes, 1))
        return "UTF-16LE";
    return opens_with(bytes, "\xFE\xFF", 2) || has_zero_halves(bytes, 0) ? "UTF-16BE" : NULL;
}

/* Replaces the source's bytes with their conversion to UTF-8. */
static bool convert_to_utf8(gr_file_source *source, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return gr_refuse("cannot convert %s from %s: %s", source->name, encoding, strerror(errno));
    char *in = (char *)source->bytes.at;
    size_t in_left = source->bytes.length;
    size_t out_left = in_left / 2 * 3; /* Two bytes of input become at most three of UTF-8. */
    char *utf8 = malloc(out_left + 1);
    char *out = utf8;
    bool converted = utf8 && iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
    int cause = errno;
    iconv_close(converter);
    if (converted) {
        gr_file_source_close(source);
        source->memory = utf8;
        source->bytes = (gr_string_view){utf8, (size_t)(out - utf8)};
        return true;
    }
    if (!utf8)
        return gr_refuse("%s: memory ran out", source->name);
    free(utf8);
    if (cause == EINVAL)
        return gr_refuse("%s is truncated: it ends within a %.*s character", source->name,
                         (int)strlen("UTF-16"), encoding);
    return gr_refuse("%s is not valid %s: the bytes at offset %zu encode no character",
                     source->name, encoding, source->bytes.length - in_left) ||
           gr_hint("Save it again, as UTF-8.");
}

bool gr_file_source_decode(gr_file_source *source)
{
    const char *encoding = wide_encoding_of(source->bytes);
    if (!check_not_binary(source) ||
        (encoding && !(gr_file_source_complete(source) && convert_to_utf8(source, encoding))))
        return false;
    gr_string_view_take(&source->bytes, "\uFEFF");
    return true;
}
