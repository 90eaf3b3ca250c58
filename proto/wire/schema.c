/* The wire format. Names here are a promise, and tests/unit holds golden frames of them. The
 * decoder searches each table from the top, so what small jobs use stands first. */
#include "proto/wire/schema.h"

_Static_assert(sizeof(void *) == sizeof(uint64_t), "an array's `buffer` must hold a handle");

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define ALL(fields) ((UINT64_C(1) << COUNT(fields)) - 1)

#define WORDS(table, ...)                                                                          \
    static const char *const table##_names[] = {__VA_ARGS__};                                      \
    static const gr_words table##_words = {table##_names, COUNT(table##_names)}

/* These macros describe members of the struct OWNER, which is defined anew before each table. */
#define NAMED(key, type, member, ...)                                                              \
    {                                                                                              \
        .name = (key), .length = sizeof(key) - 1, .kind = GR_KIND_##type,                          \
        .offset = offsetof(OWNER, member), __VA_ARGS__                                             \
    }
#define FIELD(type, member) NAMED(#member, type, member, .bit = 0)
#define WORD(member, table) NAMED(#member, WORD, member, .words = &(table))
#define FLAG(key, mask) NAMED(key, FLAG, flags, .bit = (mask))
#define LIST(member, item, count)                                                                  \
    NAMED(#member, LIST, member, .max_items = (count), .schema = &(item))

static const char *const method_names[GR_METHOD_COUNT] = {
    [GR_METHOD_JOB] = "job",
    [GR_METHOD_RUN] = "run",
    [GR_METHOD_HELLO] = "hello",
    [GR_METHOD_RINGS] = "rings",
    [GR_METHOD_REGISTER] = "register",
    [GR_METHOD_ALLOCATE] = "allocate",
    [GR_METHOD_IMPORT] = "import",
    [GR_METHOD_RELEASE] = "release",
    [GR_METHOD_PLAN] = "plan",
    [GR_METHOD_PREPARE] = "prepare",
    [GR_METHOD_UNPREPARE] = "unprepare",
    [GR_METHOD_CANCEL] = "cancel",
    [GR_METHOD_PUBLISH] = "publish",
    [GR_METHOD_OPEN] = "open",
    [GR_METHOD_REMOVE] = "remove",
    [GR_METHOD_LIST] = "list",
    [GR_METHOD_STATS] = "stats",
    [GR_METHOD_PROBE] = "probe",
    [GR_METHOD_CREATE_TABLE] = "create_table",
    [GR_METHOD_SAVE] = "save",
    [GR_METHOD_RESTORE] = "restore",
};
const gr_words gr_method_words = {method_names, GR_METHOD_COUNT};

WORDS(fault, NULL, "index", "gather", "lookup", "bin", "offset_start", "offset_order", "offset_end",
      "length_negative", "length_long", "length_short", "split_negative", "split_align",
      "split_overflow", "absent", "unquantisable", "capacity", "pair", "edge_order");

/* ---- Requests ---- */

#define OWNER gpureduce_input
static const gr_field input_fields[] = {
    FIELD(ARRAY, array),
    WORD(op, gr_operator_words),
    FIELD(U32, ddof),
    FLAG("skip_nan", GPUREDUCE_SKIP_NAN),
    FLAG("unsigned", GPUREDUCE_UNSIGNED),
};
static const gr_schema input = {input_fields, ALL(input_fields), 1, sizeof(OWNER), false};
#undef OWNER

#define OWNER gpureduce_offsets_output
static const gr_field output_fields[] = {
    FIELD(ARRAY, array),
    FIELD(U64, stride),
    NAMED("leading_zero", FLAG, leading_zero, .bit = 1),
};
static const gr_schema output = {output_fields, ALL(output_fields), 1, sizeof(OWNER), false};
#undef OWNER

#define OWNER gpureduce_job
#define JOB_FLAG(NAME, word) FLAG(word, GPUREDUCE_##NAME),
static const gr_field job_fields[] = {
    WORD(operation, gr_operation_words),
    FIELD(ARRAY, x),
    FIELD(ARRAY, out),
    WORD(op, gr_operator_words),
    WORD(per, gr_per_words),
    FIELD(ARRAY, index),
    FIELD(ARRAY, gather),
    FIELD(ARRAY, weights),
    FIELD(ARRAY, offsets),
    FIELD(ARRAY, lengths),
    FIELD(ARRAY, positions),
    NAMED("outputs", OPERANDS, outputs, .max_items = GPUREDUCE_MAX_OUTPUTS, .schema = &output),
    FIELD(ARRAY, count),
    NAMED("tables", ARRAYS, tables, .max_items = GPUREDUCE_MAX_TABLES),
    FIELD(U32, ddof),
    FIELD(U64, groups),
    FIELD(REAL, fill),
    NAMED("range", RANGE, lo, .bit = 0),
    FIELD(U64, align),
    FIELD(I64, padding),
    GR_FLAGS(JOB_FLAG) FIELD(ARRAY, y),
    NAMED("inputs", OPERANDS, inputs, .max_items = GPUREDUCE_MAX_INPUTS, .schema = &input),
    FIELD(U64, pad_to),
    FIELD(U64, heads),
    FIELD(U32, k),
    FIELD(U32, key_count),
};
/* Besides these, a job has its operation and its operator. */
_Static_assert(COUNT(job_fields) == 2 + GR_ROLE_COUNT + GR_PARAMETER_COUNT + GR_FLAG_COUNT,
               "every role and parameter of a job needs a field on the wire");
#undef OWNER

/* These expand a list of fields three ways: as positions, as bit masks, and as the table itself. */
#define POSITION(name, field) name,
#define MASK(name, field) name##_BIT = GR_BIT(name),
#define ENTRY(name, field) field,

#define OWNER gr_request
#define ARGUMENTS(X)                                                                               \
    X(PREPARED, FIELD(U64, prepared))                                                              \
    X(BUFFER, FIELD(U64, buffer))                                                                  \
    X(BYTES, FIELD(U64, bytes))                                                                    \
    X(VERSION, FIELD(U32, version))                                                                \
    X(FEATURES, NAMED("features", WORD_SET, features, .words = &gr_feature_words))                 \
    X(LABEL, FIELD(TEXT, label))                                                                   \
    X(IPC, FIELD(BYTES, ipc))                                                                      \
    X(INDEX, FIELD(ARRAY, index))                                                                  \
    X(GROUPS, FIELD(U64, groups))                                                                  \
    X(SKIP_INVALID, FLAG("skip_invalid", GPUREDUCE_SKIP_INVALID))                                  \
    X(JOBS, LIST(jobs, gr_argument_schemas[GR_METHOD_JOB], GPUREDUCE_MAX_CHAIN))                   \
    X(TARGET, FIELD(U32, target))                                                                  \
    X(NAME, FIELD(TEXT, name))                                                                     \
    X(DTYPE, WORD(dtype, gr_dtype_words))                                                          \
    X(ROWS, FIELD(U64, rows))                                                                      \
    X(COLS, FIELD(U64, cols))                                                                      \
    X(OTHERS_READ, FLAG("others_read", GPUREDUCE_OTHERS_READ))                                     \
    X(OTHERS_WRITE, FLAG("others_write", GPUREDUCE_OTHERS_WRITE))                                  \
    X(IF_ABSENT, FLAG("if_absent", GPUREDUCE_IF_ABSENT))                                           \
    X(ALL_USERS, FLAG("all_users", GPUREDUCE_ALL_USERS))                                           \
    X(CURSOR, FIELD(U64, cursor))                                                                  \
    X(MAX_ROWS, FIELD(U64, max_rows))                                                              \
    X(KEYED, FLAG("keyed", GPUREDUCE_KEYED))                                                       \
    X(PERSIST, FLAG("persist", GPUREDUCE_PERSIST))                                                 \
    X(NO_PERSIST, FLAG("no_persist", GPUREDUCE_NO_PERSIST))
enum { ARGUMENTS(POSITION) };
enum { ARGUMENTS(MASK) };
static const gr_field argument_fields[] = {ARGUMENTS(ENTRY)};
#undef OWNER

#define TAKES(required, optional)                                                                  \
    {                                                                                              \
        .fields = argument_fields, .allowed = (required) | (optional), .always = (required)        \
    }

enum {
    NAME_FLAGS = OTHERS_READ_BIT | OTHERS_WRITE_BIT | IF_ABSENT_BIT | PERSIST_BIT | NO_PERSIST_BIT
};

const gr_schema gr_argument_schemas[GR_METHOD_COUNT] = {
    [GR_METHOD_JOB] = {job_fields, ALL(job_fields), 1, sizeof(gpureduce_job), true},
    [GR_METHOD_RUN] = TAKES(PREPARED_BIT, 0),
    [GR_METHOD_HELLO] = TAKES(VERSION_BIT, FEATURES_BIT | LABEL_BIT),
    [GR_METHOD_ALLOCATE] = TAKES(0, BYTES_BIT | PERSIST_BIT),
    [GR_METHOD_IMPORT] = TAKES(0, BYTES_BIT | IPC_BIT),
    [GR_METHOD_RELEASE] = TAKES(BUFFER_BIT, 0),
    [GR_METHOD_PLAN] = TAKES(INDEX_BIT, GROUPS_BIT | SKIP_INVALID_BIT),
    [GR_METHOD_PREPARE] = TAKES(JOBS_BIT, 0),
    [GR_METHOD_UNPREPARE] = TAKES(PREPARED_BIT, 0),
    [GR_METHOD_CANCEL] = TAKES(TARGET_BIT, 0),
    [GR_METHOD_PUBLISH] =
        TAKES(BUFFER_BIT | NAME_BIT | DTYPE_BIT, ROWS_BIT | COLS_BIT | NAME_FLAGS),
    [GR_METHOD_OPEN] = TAKES(NAME_BIT, 0),
    [GR_METHOD_REMOVE] = TAKES(NAME_BIT, ALL_USERS_BIT),
    [GR_METHOD_LIST] = TAKES(0, ALL_USERS_BIT | CURSOR_BIT),
    [GR_METHOD_STATS] = TAKES(0, CURSOR_BIT),
    [GR_METHOD_PROBE] = TAKES(0, BYTES_BIT),
    [GR_METHOD_CREATE_TABLE] =
        TAKES(NAME_BIT | DTYPE_BIT | COLS_BIT, ROWS_BIT | MAX_ROWS_BIT | KEYED_BIT | NAME_FLAGS),
    [GR_METHOD_SAVE] = TAKES(0, NAME_BIT),
    [GR_METHOD_RESTORE] = TAKES(NAME_BIT, 0),
};

/* ---- Replies ---- */

#define WHOLE(fields, sized)                                                                       \
    {                                                                                              \
        (fields), ALL(fields), ALL(fields), sizeof(OWNER), (sized)                                 \
    }

#define OWNER gpureduce_fault
static const gr_field fault_fields[] = {
    WORD(code, fault_words),
    FIELD(U64, position),
    FIELD(I64, value),
    FIELD(I64, bound),
};
static const gr_schema fault = WHOLE(fault_fields, false);
#undef OWNER

#define OWNER gpureduce_entry
static const gr_field entry_fields[] = {
    FIELD(TEXT, name),
    FIELD(U32, uid),
    WORD(dtype, gr_dtype_words),
    FIELD(U64, rows),
    FIELD(U64, cols),
    FIELD(U64, bytes),
    FLAG("others_read", GPUREDUCE_OTHERS_READ),
    FLAG("others_write", GPUREDUCE_OTHERS_WRITE),
    FLAG("table", GPUREDUCE_TABLE),
    FLAG("keyed", GPUREDUCE_KEYED),
    FIELD(U64, max_rows),
    FLAG("persist", GPUREDUCE_PERSIST),
    FLAG("unsaved", GPUREDUCE_UNSAVED),
    FLAG("save_failed", GPUREDUCE_SAVE_FAILED),
    FLAG("refused", GPUREDUCE_REFUSED),
    FIELD(U64, saved_at),
};
/* The fields after the first eight are sent only for tables and persistent names. */
static const gr_schema entry = {entry_fields, ALL(entry_fields), GR_BIT(8) - 1, sizeof(OWNER),
                                true};
#undef OWNER

#define OWNER gr_stat
static const gr_field counter_fields[] = {
    FIELD(TEXT, name),
    FIELD(LABELS, labels),
    FIELD(REAL, value),
};
static const gr_schema counter = WHOLE(counter_fields, false);
#undef OWNER

#define OWNER gr_reply
static const gr_field error_fields[] = {
    WORD(status, gr_status_words),
    FIELD(TEXT, message),
    FIELD(U32, step),
    NAMED("fault", STRUCT, fault, .schema = &fault),
};
const gr_schema gr_error_schema = {
    .fields = error_fields, .allowed = ALL(error_fields), .always = 3};

#define RESULTS(X)                                                                                 \
    X(R_DATA, FIELD(BYTES, data))                                                                  \
    X(R_PREPARED, FIELD(U64, prepared))                                                            \
    X(R_BUFFER, FIELD(U64, buffer))                                                                \
    X(R_BYTES, FIELD(U64, bytes))                                                                  \
    X(R_DTYPE, WORD(dtype, gr_dtype_words))                                                        \
    X(R_ROWS, FIELD(U64, rows))                                                                    \
    X(R_COLS, FIELD(U64, cols))                                                                    \
    X(R_ENTRIES, LIST(entries, entry, GR_PAGE_MAX))                                                \
    X(R_STATS, LIST(stats, counter, GR_PAGE_MAX))                                                  \
    X(R_CURSOR, FIELD(U64, cursor))                                                                \
    X(R_TABLE, FLAG("table", GPUREDUCE_TABLE))                                                     \
    X(R_KEYED, FLAG("keyed", GPUREDUCE_KEYED))                                                     \
    X(R_MAX_ROWS, FIELD(U64, max_rows))                                                            \
    X(R_WRITTEN_AT, FIELD(U64, written_at))                                                        \
    X(R_PERSIST, FLAG("persist", GPUREDUCE_PERSIST))                                               \
    X(R_LOST_AFTER, NAMED("lost_after", U64, lost.after, .bit = 0))                                \
    X(R_LOST_BEFORE, NAMED("lost_before", U64, lost.before, .bit = 0))
enum { RESULTS(POSITION) };
enum { RESULTS(MASK) };
static const gr_field result_fields[] = {RESULTS(ENTRY)};
const gr_schema gr_any_result_schema = {.fields = result_fields, .allowed = ALL(result_fields)};
#undef OWNER

#define OWNER gr_hello
static const gr_field hello_fields[] = {
    FIELD(U32, version),   NAMED("features", WORD_SET, features, .words = &gr_feature_words),
    FIELD(U64, epoch),     FIELD(TEXT, software),
    FIELD(TEXT, backend),  FIELD(TEXT, reason),
    FIELD(TEXT, device),   FIELD(U64, device_bytes),
    FIELD(LIMITS, limits),
};

enum {
    OF_TABLES = R_TABLE_BIT | R_KEYED_BIT | R_MAX_ROWS_BIT,
    OF_PERSISTENCE = R_PERSIST_BIT | R_WRITTEN_AT_BIT | R_LOST_AFTER_BIT | R_LOST_BEFORE_BIT,
    OF_NAMES = R_BUFFER_BIT | R_BYTES_BIT | R_DTYPE_BIT | R_ROWS_BIT | R_COLS_BIT | OF_TABLES |
               OF_PERSISTENCE,
    ONLY_IF_SET = R_DATA_BIT | OF_TABLES | OF_PERSISTENCE
};

#define GIVES(mask)                                                                                \
    {                                                                                              \
        .fields = result_fields, .allowed = (mask), .always = (mask) & ~ONLY_IF_SET                \
    }

const gr_schema gr_result_schemas[GR_METHOD_COUNT] = {
    [GR_METHOD_JOB] = GIVES(R_DATA_BIT | R_WRITTEN_AT_BIT),
    [GR_METHOD_RUN] = GIVES(R_DATA_BIT | R_WRITTEN_AT_BIT),
    [GR_METHOD_HELLO] = WHOLE(hello_fields, false),
    [GR_METHOD_REGISTER] = GIVES(R_BUFFER_BIT | R_BYTES_BIT),
    [GR_METHOD_ALLOCATE] = GIVES(R_BUFFER_BIT | R_BYTES_BIT),
    [GR_METHOD_IMPORT] = GIVES(R_BUFFER_BIT | R_BYTES_BIT),
    [GR_METHOD_PLAN] = GIVES(R_BUFFER_BIT | R_BYTES_BIT),
    [GR_METHOD_PREPARE] = GIVES(R_PREPARED_BIT),
    [GR_METHOD_PUBLISH] = GIVES(R_WRITTEN_AT_BIT),
    [GR_METHOD_OPEN] = GIVES(OF_NAMES),
    [GR_METHOD_CREATE_TABLE] = GIVES(OF_NAMES),
    [GR_METHOD_LIST] = GIVES(R_ENTRIES_BIT | R_CURSOR_BIT),
    [GR_METHOD_STATS] = GIVES(R_STATS_BIT | R_CURSOR_BIT),
};
