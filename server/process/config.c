#include "server/process/config.h"

#include "server/backend/backend.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "GPUREDUCE_"

/* How a setting is written, and the type of its field in gr_config. */
typedef enum value_kind {
    FLAG,    /* a bool, which the flag alone turns on */
    SWITCH,  /* a bool, whose flag needs a value */
    PATH,    /* a string */
    BACKEND, /* an int64_t that holds a gr_backend_choice */
    MODE,    /* an int64_t, written in octal */
    NUMBER,  /* an int64_t */
    BYTES,   /* an int64_t, which may be written with a unit */
    COUNT,   /* a gr_limit_setting */
    MEMORY   /* a gr_limit_setting, which may be written with a unit or as a percentage */
} value_kind;

/* How each kind is shown in the help, and described in an error. */
static const struct {
    const char *placeholder, *rule;
} kinds[] = {
    [FLAG] = {"", "on or off"},
    [SWITCH] = {"on|off", "on or off"},
    [PATH] = {"PATH", "a path"},
    [BACKEND] = {"auto|cuda|cpu", "auto, cuda or cpu"},
    [MODE] = {"OCTAL", "an octal mode up to 0777"},
    [NUMBER] = {"N", "a whole number"},
    [BYTES] = {"SIZE", "a size such as 4096, 512M or 8G"},
    [COUNT] = {"N", "a whole number"},
    [MEMORY] = {"SIZE", "a size such as 512M or 8G, or a share such as 50%"},
};

typedef struct setting {
    const char *name;
    value_kind kind;
    size_t offset;       /* of its field in gr_config */
    const char *initial; /* the default, as an operator would write it, or NULL */
    const char *help;
    uint64_t min, max; /* the range of a NUMBER or a COUNT */
} setting;

enum { DAY_MS = 86400000, MAX_COUNT = 1 << 20 };

#define AT(field) offsetof(gr_config, field)
#define LIMIT(name, kind, scope, resource, initial, help)                                          \
    {                                                                                              \
        name, kind, AT(limits[scope][resource]), initial, help, 0, MAX_COUNT                       \
    }
#define LIMITS(name, kind, resource, daemon, user, connection, help)                               \
    LIMIT("max-" name, kind, GR_DAEMON, resource, daemon, help),                                   \
        LIMIT("max-" name "-per-user", kind, GR_USER, resource, user, ""),                         \
        LIMIT("max-" name "-per-connection", kind, GR_CONNECTION, resource, connection, "")

static const setting settings[] = {
    {"socket", PATH, AT(socket), NULL, "where to listen", 0, 0},
    {"socket-mode", MODE, AT(socket_mode), "0600", "who may connect", 0, 0},
    {"state-dir", PATH, AT(state_dir), NULL, "where persistent names are saved", 0, 0},
    {"save-seconds", NUMBER, AT(save_seconds), "300", "time between saves; 0: never", 0, INT32_MAX},
    {"backend", BACKEND, AT(backend), "auto", "what computes", 0, 0},
    {"device", NUMBER, AT(device), NULL, "which GPU; 0 unless set", 0, 1023},
    {"threads", NUMBER, AT(threads), "0", "CPU threads; 0: one a core", 0, 1024},
    {"resident", SWITCH, AT(resident), "on", "keep a kernel for small jobs", 0, 0},
    {"batching", SWITCH, AT(batching), "on", "let small jobs share a launch", 0, 0},
    {"allow-cuda-ipc", FLAG, AT(allow_cuda_ipc), "off", "take legacy CUDA IPC handles", 0, 0},
    {"spin-us", NUMBER, AT(spin_us), "100", "spin this long before sleeping", 0, 1000000},
    {"hang-ms", NUMBER, AT(hang_ms), "20000", "a longer slice is a hung GPU", 1, DAY_MS},
    {"drain-ms", NUMBER, AT(drain_ms), "5000", "time to finish after SIGTERM", 0, DAY_MS},
    {"hello-ms", NUMBER, AT(hello_ms), "10000", "time for a client to say hello", 1, DAY_MS},
    {"unread-ms", NUMBER, AT(unread_ms), "60000", "time to read backed-up replies", 1, DAY_MS},
    {"ready-fd", NUMBER, AT(ready_fd), NULL, "write a line there once serving", 0, INT32_MAX},
    {"exit-with-fd", NUMBER, AT(exit_with_fd), NULL, "exit at its end of file", 0, INT32_MAX},
    {"quiet", FLAG, AT(quiet), "off", "log errors only", 0, 0},
    {"strict-environment", FLAG, AT(strict_environment), "off", "refuse unknown variables", 0, 0},
    LIMIT("max-connections", COUNT, GR_DAEMON, GR_CONNECTIONS, "4096", "open connections"),
    LIMIT("max-connections-per-user", COUNT, GR_USER, GR_CONNECTIONS, "2048", ""),
    LIMITS("descriptors", COUNT, GR_DESCRIPTORS, "8192", "4096", "64", "descriptors held"),
    LIMITS("buffers", COUNT, GR_BUFFERS, "32768", "16384", "4096", "buffers, handles and names"),
    LIMITS("pinned-bytes", MEMORY, GR_PINNED_BYTES, "70%", "60%", "55%", "shared host memory"),
    LIMITS("device-bytes", MEMORY, GR_DEVICE_BYTES, "90%", "80%", "70%", "device buffers"),
    LIMITS("plans", COUNT, GR_PLANS, "8192", "4096", "1024", "plans"),
    LIMITS("prepared-jobs", COUNT, GR_PREPARED, "8192", "4096", "1024", "prepared chains"),
    LIMITS("requests", COUNT, GR_REQUESTS, "16384", "8192", "256", "unanswered requests"),
    LIMIT("max-state-bytes", MEMORY, GR_DAEMON, GR_STATE_BYTES, NULL, "snapshots; see above"),
    LIMIT("max-state-bytes-per-user", MEMORY, GR_USER, GR_STATE_BYTES, NULL, ""),
    {"max-captures", NUMBER, AT(max_captures), "256", "graphs of prepared chains", 0,
     GR_MAX_CHAIN_GRAPHS},
    {"max-scratch-bytes", BYTES, AT(max_scratch_bytes), NULL, "see above; 0: the device's size", 0,
     0},
};

enum { SETTING_COUNT = sizeof settings / sizeof *settings };

/* Returns the text after the digits, or NULL if there are none or the number overflows. */
static const char *parse_digits(const char *text, int base, uint64_t *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtoull(text, &end, base);
    return isdigit((unsigned char)*text) && errno == 0 ? end : NULL;
}

static bool parse_number(const char *text, int base, uint64_t min, uint64_t max, uint64_t *number)
{
    const char *end = parse_digits(text, base, number);
    return end && !*end && *number >= min && *number <= max;
}

static bool parse_size(const char *text, gr_limit_setting *size)
{
    static const char units[] = "KMGT";
    const char *end = parse_digits(text, 10, &size->amount);
    if (!end)
        return false;
    size->percent = strcmp(end, "%") == 0;
    if (size->percent)
        return size->amount <= 100;
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (*end && (!unit || (end[1] && strcmp(end + 1, "iB") != 0)))
        return false;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (size->amount > (uint64_t)INT64_MAX >> shift)
        return false;
    size->amount <<= shift;
    return true;
}

static bool parse_word(const char *text, const char *const *words, uint64_t *number)
{
    for (*number = 0; words[*number]; ++*number)
        if (strcmp(text, words[*number]) == 0)
            return true;
    return false;
}

static bool parse(const setting *entry, const char *text, void *field)
{
    static const char *const truths[] = {"off", "on", "0", "1", "no", "yes", "false", "true", NULL};
    static const char *const backends[] = {"auto", "cuda", "cpu", NULL};
    gr_limit_setting value = {0};
    bool good = false;
    switch (entry->kind) {
    case FLAG:
    case SWITCH:
        good = parse_word(text, truths, &value.amount);
        *(bool *)field = value.amount % 2;
        return good;
    case PATH:
        *(const char **)field = text;
        return *text != '\0';
    case COUNT:
        *(gr_limit_setting *)field = value;
        return parse_number(text, 10, entry->min, entry->max, &((gr_limit_setting *)field)->amount);
    case MEMORY:
        *(gr_limit_setting *)field = value;
        return parse_size(text, field);
    case BACKEND:
        good = parse_word(text, backends, &value.amount);
        break;
    case MODE:
        good = parse_number(text, 8, 0, 0777, &value.amount);
        break;
    case NUMBER:
        good = parse_number(text, 10, entry->min, entry->max, &value.amount);
        break;
    case BYTES:
        good = parse_size(text, &value) && !value.percent;
        break;
    }
    *(int64_t *)field = (int64_t)value.amount;
    return good;
}

/* Stores `value`, or explains why it is wrong. The error names the setting as the operator wrote
 * it, which is `spelling` up to any '='. */
static gpureduce_status apply(gr_config *config, const setting *entry, const char *spelling,
                              const char *value, gr_error *error)
{
    if (parse(entry, value, (char *)config + entry->offset))
        return GPUREDUCE_OK;
    char range[64] = "";
    if (entry->kind == NUMBER || entry->kind == COUNT)
        snprintf(range, sizeof range, " from %" PRIu64 " to %" PRIu64, entry->min, entry->max);
    return gr_fail(error, GPUREDUCE_INVALID, "%.*s is \"%.80s\", but it must be %s%s",
                   (int)strcspn(spelling, "="), spelling, value, kinds[entry->kind].rule, range);
}

/* Returns the setting that `text` names, up to any '=', or NULL. An environment variable is spelled
 * like its flag, but in capitals and with underscores. */
static const setting *find(const char *text, bool variable)
{
    size_t length = strcspn(text, "=");
    for (const setting *entry = settings; entry < settings + SETTING_COUNT; entry++) {
        size_t at = 0;
        for (const char *c = entry->name; *c && at < length; c++, at++)
            if (text[at] != (!variable ? *c : *c == '-' ? '_' : toupper((unsigned char)*c)))
                break;
        if (at == length && !entry->name[at])
            return entry;
    }
    return NULL;
}

void gr_config_defaults(gr_config *config)
{
    *config =
        (gr_config){.device = -1, .ready_fd = -1, .exit_with_fd = -1, .max_scratch_bytes = -1};
    config->limits[GR_CONNECTION][GR_CONNECTIONS].amount = 1;
    for (const setting *entry = settings; entry < settings + SETTING_COUNT; entry++)
        if (entry->initial)
            parse(entry, entry->initial, (char *)config + entry->offset);
    for (gr_scope scope = 0; scope < GR_SCOPE_COUNT; scope++)
        for (gr_resource resource = 0; resource < GR_RESOURCE_COUNT; resource++)
            config->limits[scope][resource].is_default = true;
}

gpureduce_status gr_config_set(gr_config *config, const char *name, const char *value,
                               gr_error *error)
{
    const setting *entry = find(name, false);
    if (!entry)
        return gr_fail(error, GPUREDUCE_INVALID, "there is no setting %s", name);
    return apply(config, entry, name, value, error);
}

/* Clients and tests use variables with the same prefix, so an unknown variable is no error here. It
 * is returned in `*unknown`, for --strict-environment to refuse. */
static gpureduce_status load_environment(gr_config *config, char *const *environment,
                                         const char **unknown, gr_error *error)
{
    for (; *environment; environment++) {
        const char *equals = strchr(*environment, '=');
        if (strncmp(*environment, PREFIX, strlen(PREFIX)) != 0 || !equals || !equals[1])
            continue;
        const setting *entry = find(*environment + strlen(PREFIX), true);
        if (!entry)
            *unknown = *environment;
        else if (apply(config, entry, *environment, equals + 1, error) != GPUREDUCE_OK)
            return error->status;
    }
    return GPUREDUCE_OK;
}

static gpureduce_status load_flags(gr_config *config, char *const *arguments, gr_error *error)
{
    for (; *arguments; arguments++) {
        const char *flag = *arguments;
        config->help = strcmp(flag, "--help") == 0 || strcmp(flag, "-h") == 0;
        config->version = strcmp(flag, "--version") == 0;
        if (config->help || config->version)
            break;
        const setting *entry = strncmp(flag, "--", 2) == 0 ? find(flag + 2, false) : NULL;
        if (!entry)
            return gr_fail(error, GPUREDUCE_INVALID,
                           "there is no flag %.80s; gpureduced --help lists them", flag);
        const char *equals = strchr(flag, '=');
        const char *value = equals ? equals + 1 : entry->kind == FLAG ? "on" : *++arguments;
        if (!value)
            return gr_fail(error, GPUREDUCE_INVALID, "%s needs a value: %s", flag,
                           kinds[entry->kind].rule);
        if (apply(config, entry, flag, value, error) != GPUREDUCE_OK)
            return error->status;
    }
    return GPUREDUCE_OK;
}

gpureduce_status gr_config_load(gr_config *config, char *const *arguments, char *const *environment,
                                gr_error *error)
{
    const char *unknown = NULL;
    gr_config_defaults(config);
    if (load_environment(config, environment, &unknown, error) != GPUREDUCE_OK ||
        load_flags(config, arguments, error) != GPUREDUCE_OK)
        return error->status;
    if (unknown && config->strict_environment)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "there is no setting %.*s; gpureduced --help lists them",
                       (int)strcspn(unknown, "="), unknown);
    return GPUREDUCE_OK;
}

void gr_config_print_help(FILE *stream)
{
    fputs("Serves scatter, reduce and scan on one GPU to local processes.\n\n"
          "  gpureduced                                 the GPU if there is one, or the CPU\n"
          "  gpureduced --backend cuda --device 1       the second GPU, or an error\n"
          "  gpureduced --max-device-bytes 8G \\\n"
          "      --max-device-bytes-per-user 6G         beside a training job\n\n"
          "Each flag is also a variable: --max-plans is " PREFIX "MAX_PLANS.\n"
          "Kernels' scratch memory comes on top of --max-device-bytes. If that is a size,\n"
          "--max-scratch-bytes defaults to a quarter of it; otherwise to the device's size.\n"
          "The CPU back end's device is a tenth of the host's memory.\n"
          "The limits on snapshots default to twice those on device memory.\n\n",
          stream);
    for (const setting *entry = settings; entry < settings + SETTING_COUNT; entry++) {
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", entry->name, kinds[entry->kind].placeholder);
        fprintf(stream, "  %-*s%s", entry->initial || *entry->help ? 41 : 0, usage, entry->help);
        if (entry->initial && entry->kind != FLAG)
            fprintf(stream, "%s(%s)", *entry->help ? " " : "", entry->initial);
        fputc('\n', stream);
    }
    fputs("  --help, --version\n", stream);
}

uint64_t gr_config_scratch_limit(const gr_config *config)
{
    enum { MIN_BYTES = 64 << 20 }; /* some kernels need 16 MiB even for a small job */
    gr_limit_setting cap = config->limits[GR_DAEMON][GR_DEVICE_BYTES];
    if (config->max_scratch_bytes >= 0)
        return (uint64_t)config->max_scratch_bytes;
    if (cap.percent)
        return 0;
    return cap.amount / 4 > MIN_BYTES ? cap.amount / 4 : MIN_BYTES;
}

const char *gr_limit_name(gr_scope scope, gr_resource resource)
{
    size_t offset =
        AT(limits) + ((size_t)scope * GR_RESOURCE_COUNT + resource) * sizeof(gr_limit_setting);
    for (const setting *entry = settings; entry < settings + SETTING_COUNT; entry++)
        if (entry->offset == offset)
            return entry->name;
    return gr_resource_names[resource];
}
