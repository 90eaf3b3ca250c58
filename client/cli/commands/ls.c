/* The ls command, which lists the names as a table or as JSON. */
#include "client/cli/commands/keys.h"
#include "client/cli/commands/run.h"
#include "proto/base/date.h"

#include <inttypes.h>

typedef struct listing {
    const gr_arguments *arguments;
    const gr_remote *remote;
    size_t count;
} listing;

/* The columns of an entry that are not plain numbers. */
typedef struct description {
    const char *dtype, *sharing, *kind, *state;
    gr_date saved; /* This is empty if there is no snapshot. */
    char rows[GR_VALUE_TEXT_MAX], max_rows[GR_VALUE_TEXT_MAX];
} description;

static const char *sharing_of(uint32_t flags)
{
    if (flags & GPUREDUCE_OTHERS_WRITE)
        return "write";
    return flags & GPUREDUCE_OTHERS_READ ? "read" : "none";
}

static const char *kind_of(uint32_t flags)
{
    if (flags & GPUREDUCE_KEYED)
        return "keyed";
    return flags & GPUREDUCE_TABLE ? "table" : "array";
}

static const char *state_of(uint32_t flags)
{
    if (!(flags & GPUREDUCE_PERSIST))
        return "transient";
    if (flags & GPUREDUCE_REFUSED)
        return "damaged";
    if (flags & GPUREDUCE_SAVE_FAILED)
        return "unsavable";
    return flags & GPUREDUCE_UNSAVED ? "unsaved" : "saved";
}

/* A keyed table's rows are its keys, which only a caller that may read the table can count. */
static bool count_rows(const gr_remote *remote, const gpureduce_entry *entry, uint64_t *rows)
{
    *rows = entry->rows;
    if (!(entry->flags & GPUREDUCE_KEYED))
        return true;
    gpureduce_array table;
    bool counted = gpureduce_open(remote->client, entry->name, &table) == GPUREDUCE_OK &&
                   gr_keys_count(remote, &table, rows);
    gpureduce_buffer_free(table.buffer);
    return counted;
}

static void format_count(const listing *list, char text[GR_VALUE_TEXT_MAX], bool known,
                         uint64_t count)
{
    if (known)
        snprintf(text, GR_VALUE_TEXT_MAX, "%" PRIu64, count);
    else
        snprintf(text, GR_VALUE_TEXT_MAX, "%s", list->arguments->json ? "null" : "-");
}

static description describe(const listing *list, const gpureduce_entry *entry)
{
    const char *dtype = gr_dtype_word(entry->dtype);
    description shown = {dtype ? dtype : "unknown", sharing_of(entry->flags), kind_of(entry->flags),
                         state_of(entry->flags)};
    if (entry->saved_at)
        shown.saved = gr_date_of(entry->saved_at);
    uint64_t rows = 0;
    bool known = count_rows(list->remote, entry, &rows);
    format_count(list, shown.rows, known, rows);
    format_count(list, shown.max_rows, entry->max_rows != 0, entry->max_rows);
    return shown;
}

static void print_long_json(const description *shown)
{
    printf(", \"kind\": \"%s\", \"max_rows\": %s, \"state\": \"%s\", \"saved\": ", shown->kind,
           shown->max_rows, shown->state);
    if (*shown->saved.text)
        printf("\"%s\"", shown->saved.text);
    else
        fputs("null", stdout);
}

static void print_json(void *context, const gpureduce_entry *entry)
{
    listing *list = context;
    description shown = describe(list, entry);
    fputs(list->count++ ? ", {\"name\": \"" : "[{\"name\": \"", stdout);
    gr_escape(stdout, gr_string_view_of(entry->name), GR_FOR_JSON);
    printf("\", \"dtype\": \"%s\", \"rows\": %s, \"cols\": %" PRIu64 ", \"bytes\": %" PRIu64
           ", \"uid\": %" PRIu32 ", \"share\": \"%s\"",
           shown.dtype, shown.rows, entry->cols, entry->bytes, entry->uid, shown.sharing);
    if (list->arguments->long_listing)
        print_long_json(&shown);
    putchar('}');
}

static void end_line(const listing *list, const description *shown, const char *name)
{
    if (list->arguments->long_listing)
        printf("%-5s %12s %-9s %-20s ", shown->kind, shown->max_rows, shown->state,
               *shown->saved.text ? shown->saved.text : "-");
    gr_escape(stdout, gr_string_view_of(name), GR_FOR_TERMINAL);
    putchar('\n');
}

static void print_line(void *context, const gpureduce_entry *entry)
{
    listing *list = context;
    description shown = describe(list, entry);
    if (!list->count++) {
        printf("%-5s %12s %8s %14s %6s %-5s ", "DTYPE", "ROWS", "COLS", "BYTES", "UID", "SHARE");
        description headings = {
            .kind = "KIND", .state = "STATE", .saved = {"SAVED"}, .max_rows = "MAX-ROWS"};
        end_line(list, &headings, "NAME");
    }
    printf("%-5s %12s %8" PRIu64 " %14" PRIu64 " %6" PRIu32 " %-5s ", shown.dtype, shown.rows,
           entry->cols, entry->bytes, entry->uid, shown.sharing);
    end_line(list, &shown, entry->name);
}

bool gr_run_ls(const gr_arguments *arguments, gr_remote *remote)
{
    listing list = {arguments, remote};
    gpureduce_entry_fn *print = arguments->json ? print_json : print_line;
    if (!gr_remote_open(remote) ||
        !gr_succeeded(gpureduce_list_with(remote->client, print, &list, arguments->flags)))
        return false;
    if (arguments->json)
        puts(list.count ? "]" : "[]");
    return true;
}
