/* The table of options, and the functions that parse each kind of value. */
#include "client/cli/args/options.h"

#include "client/cli/formats/number.h"
#include "proto/job/job.h"

#include <ctype.h>
#include <gpureduce/client.h>
#include <math.h>
#include <stdlib.h>

/* Returns the index of `value` in a list of words separated by '|', or -1 if it is not there. */
static int choice(const char *value, const char *words)
{
    gr_string_view list = gr_string_view_of(words);
    for (int place = 0; list.at; place++)
        if (gr_same_name(gr_string_view_split(&list, '|'), gr_string_view_of(value)))
            return place;
    return -1;
}

/* Parses a number in an option. Commas are refused, because in "1,500" one could either group
 * thousands or mark decimals. */
static bool plain_number(gr_string_view text, gr_value *value)
{
    return !memchr(text.at, ',', text.length) && gr_number_read(text, '.', value);
}

static const char *read_switch(void *field, const char *value)
{
    (void)value;
    *(bool *)field = true;
    return NULL;
}

static const char *read_path(void *field, const char *value)
{
    *(const char **)field = value;
    return *value ? NULL : "a name";
}

static const char *read_output(void *field, const char *value)
{
    gr_text_list *list = field;
    if (list->count == GPUREDUCE_MAX_OUTPUTS)
        return "one of at most 8";
    return read_path(&list->items[list->count++], value);
}

static const char *read_count(void *field, const char *value)
{
    gr_count_option *count = field;
    count->given = true;
    return gr_count_read(gr_string_view_of(value), &count->value) ? NULL
                                                                  : "a whole number from 0 up";
}

static const char *read_positive(void *field, const char *value)
{
    return read_count(field, value) || !((gr_count_option *)field)->value
               ? "a whole number from 1 up"
               : NULL;
}

static const char *read_ddof(void *field, const char *value)
{
    return read_count(field, value) || ((gr_count_option *)field)->value > UINT32_MAX
               ? "a whole number from 0 to 2^32 - 1"
               : NULL;
}

static const char *read_fill(void *field, const char *value)
{
    gr_value number;
    if (!plain_number(gr_string_view_of(value), &number))
        return "a number";
    *(double *)field = number.real;
    bool exact =
        !number.is_integer || (number.real < 0x1p63 && (int64_t)number.real == number.integer);
    return exact ? NULL : "a number that an f64 holds exactly; inf and -inf give the extremes";
}

static const char *read_seconds(void *field, const char *value)
{
    return read_fill(field, value) || !(*(double *)field > 0 && *(double *)field <= 1e6)
               ? "a number of seconds above 0, and at most 1e6"
               : NULL;
}

static bool read_range(gr_string_view text, gr_range *range)
{
    gr_value lo;
    gr_value hi;
    if (!plain_number(gr_string_view_split(&text, ':'), &lo) || !text.at ||
        !plain_number(text, &hi))
        return false;
    *range = (gr_range){lo.real, hi.real};
    return lo.real < hi.real && isfinite(hi.real - lo.real);
}

static const char *read_ranges(void *field, const char *value)
{
    gr_range_list *list = field;
    for (gr_string_view rest = gr_string_view_of(value); rest.at;)
        if (list->count == GR_MAX_GRID_COLUMNS ||
            !read_range(gr_string_view_split(&rest, ','), &list->ranges[list->count++]))
            return "LO:HI, two finite numbers with the lower first, or up to 3 such pairs";
    return NULL;
}

uint64_t gr_edges_read(const char *value, double *edges)
{
    uint64_t count = 0;
    gr_value edge = {0};
    for (gr_string_view rest = gr_string_view_of(value); rest.at; count++) {
        double previous = edge.real;
        if (!plain_number(gr_string_view_split(&rest, ','), &edge) ||
            (count && !(edge.real > previous)))
            return 0;
        if (edges)
            edges[count] = edge.real;
    }
    return count;
}

static const char *read_edges(void *field, const char *value)
{
    gr_text_list *list = field;
    if (list->count == GR_MAX_GRID_COLUMNS)
        return "one of at most 3";
    list->items[list->count++] = value;
    return gr_edges_read(value, NULL) >= 2 ? NULL
                                           : "two or more rising numbers, with commas between";
}

static const char *read_k(void *field, const char *value)
{
    return read_count(field, value) || ((gr_count_option *)field)->value > GPUREDUCE_MAX_K
               ? "a whole number from 0 to 1024"
               : NULL;
}

static const char *read_axis(void *field, const char *value)
{
    int axis = choice(value, "0|1");
    *(gpureduce_per *)field = axis ? GPUREDUCE_PER_ROW : GPUREDUCE_PER_COLUMN;
    return axis >= 0 ? NULL : "0 or 1";
}

static int rank_of_kind(gpureduce_dtype dtype)
{
    return gr_dtype_is_quantised(dtype) ? 2 : gr_dtype_is_integer(dtype);
}

/* Orders floats, integers and quantised types, each with the smaller first, and then by number. */
static int compare_dtypes(const void *left, const void *right)
{
    gpureduce_dtype a = *(const gpureduce_dtype *)left;
    gpureduce_dtype b = *(const gpureduce_dtype *)right;
    int by_kind = rank_of_kind(a) - rank_of_kind(b);
    int by_size = (int)gr_dtype_size(a) - (int)gr_dtype_size(b);
    if (by_kind || by_size)
        return by_kind ? by_kind : by_size;
    return (int)a - (int)b;
}

const char *gr_dtype_list(uint32_t wanted)
{
#define ENUMERATOR(NAME, ...) GPUREDUCE_##NAME,
    gpureduce_dtype dtypes[] = {GR_DTYPES(ENUMERATOR)};
#undef ENUMERATOR
    size_t count = 0;
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++)
        if (wanted & GR_BIT(dtypes[i]))
            dtypes[count++] = dtypes[i];
    qsort(dtypes, count, sizeof *dtypes, compare_dtypes);

    static char list[256];
    size_t length = 0;
    for (size_t i = 0; i < count && length < sizeof list; i++) {
        const char *separator = i + 1 < count ? ", " : " or ";
        length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? separator : "",
                                   gr_dtype_word(dtypes[i]));
    }
    return list;
}

static const char *read_dtype(void *field, const char *value, uint32_t allowed)
{
    int dtype = gr_word_find(&gr_dtype_words, value, strlen(value));
    if (dtype < 0 || !(allowed & GR_BIT(dtype)))
        return gr_dtype_list(allowed);
    *(gpureduce_dtype *)field = (gpureduce_dtype)dtype;
    return NULL;
}

/* Parses a comma-separated list. Its items are whole numbers or, if `words` is given, names that
 * stand for their numbers there. Each must lie between `min` and `max`. */
static bool read_list(gr_list_option *list, const char *value, const gr_words *words, uint64_t min,
                      uint64_t max)
{
    gr_string_view rest = gr_string_view_of(value);
    while (rest.at && list->count < GPUREDUCE_MAX_OUTPUTS) {
        gr_string_view text = gr_string_view_split(&rest, ',');
        uint64_t *item = &list->values[list->count++];
        if (words)
            *item = (uint64_t)gr_word_find(words, text.at, text.length);
        if ((!words && !gr_count_read(text, item)) || *item < min || *item > max)
            return false;
    }
    return !rest.at;
}

static const char *read_strides(void *field, const char *value)
{
    return read_list(field, value, NULL, 1, INT64_MAX) ? NULL : "up to 8 whole numbers from 1 up";
}

static const char *read_bins(void *field, const char *value)
{
    gr_list_option *list = field;
    /* A single 0 is left to the job's rules, which word it as they do for every caller. */
    return read_list(list, value, NULL, strchr(value, ',') != NULL, INT64_MAX) &&
                   list->count <= GR_MAX_GRID_COLUMNS
               ? NULL
               : "a whole number from 1 up, or one for each of 2 or 3 columns";
}

static const char *read_bits(void *field, const char *value)
{
    return read_list(field, value, NULL, 0, 1) ? NULL : "up to 8 of 0 or 1";
}

static const char *read_index_dtypes(void *field, const char *value)
{
    return read_list(field, value, &gr_dtype_words, GPUREDUCE_I32, GPUREDUCE_I64)
               ? NULL
               : "up to 8 of i32 or i64";
}

static const char *read_shape(void *field, const char *value)
{
    gr_string_view rest = gr_string_view_of(value);
    gr_nd_shape *shape = field;
    while (rest.at && shape->axes < 2)
        if (!gr_count_read(gr_string_view_split(&rest, 'x'), &shape->size[shape->axes++]))
            return "ROWS or ROWSxCOLUMNS";
    return rest.at ? "ROWS or ROWSxCOLUMNS" : NULL;
}

static const char *read_sharing(void *field, const char *value)
{
    int level = choice(value, "read|write");
    *(uint32_t *)field = level ? GPUREDUCE_OTHERS_WRITE : GPUREDUCE_OTHERS_READ;
    return level >= 0 ? NULL : "read or write";
}

static const char *read_pooling(void *field, const char *value)
{
    int op = gr_word_find(&gr_operator_words, value, strlen(value));
    if (op < 0 || !(gr_operation(GPUREDUCE_LOOKUP)->operators & GR_BIT(op)))
        return "sum, mean, max or weighted_mean";
    *(gpureduce_operator *)field = (gpureduce_operator)op;
    return NULL;
}

static const char *read_absent(void *field, const char *value)
{
    int place = choice(value, "skip|zero");
    *(uint32_t *)field = place ? GPUREDUCE_ZERO_INVALID : GPUREDUCE_SKIP_INVALID;
    return place >= 0 ? NULL : "skip or zero";
}

static const char *read_key(void *field, const char *value)
{
    gr_key_option *key = field;
    key->given = true;
    return gr_key_read(gr_string_view_of(value), &key->value)
               ? NULL
               : "a whole number from -2^63 to 2^64 - 1";
}

static const char *read_separator(void *field, const char *value)
{
    static const char separators[] = {',', ';', '\t', ' ', GR_NO_SEPARATOR, '\t'};
    int place = choice(value, "comma|semicolon|tab|space|none|\\t");
    bool single = value[0] && !value[1] && strchr(",;\t |:^~!/", value[0]);
    *(char *)field = (char)(place >= 0 ? separators[place] : value[0]);
    return place >= 0 || single ? NULL : "comma, semicolon, tab, space, none, or one of |:^~!/";
}

static const char *read_decimal(void *field, const char *value)
{
    int place = choice(value, "point|comma|.|,");
    *(char *)field = place % 2 ? ',' : '.';
    return place >= 0 ? NULL : "point or comma";
}

static const char *read_one_row(void *field, const char *value)
{
    int place = choice(value, "vector|table");
    *(gr_one_row *)field = place ? GR_ONE_ROW_TABLE : GR_ONE_ROW_VECTOR;
    return place >= 0 ? NULL : "vector or table";
}

static const char *read_comment(void *field, const char *value)
{
    gr_dialect *dialect = field;
    bool none = choice(value, "none") == 0;
    dialect->has_comment = true;
    dialect->comment = (char)(none ? '\0' : value[0]);
    return none || (ispunct((unsigned char)value[0]) && !value[1] && !strchr("+-.,\"", value[0]))
               ? NULL
               : "none, or one punctuation mark that is no part of a number";
}

static const char *read_lines(bool *given, uint64_t *lines, const char *value)
{
    *given = true;
    return gr_count_read(gr_string_view_of(value), lines) ? NULL : "a number of lines";
}

static const char *read_skip(void *field, const char *value)
{
    gr_dialect *dialect = field;
    return read_lines(&dialect->has_skip, &dialect->skip, value);
}

static const char *read_footer(void *field, const char *value)
{
    gr_dialect *dialect = field;
    return read_lines(&dialect->has_footer, &dialect->footer, value);
}

static const char *read_missing(void *field, const char *value)
{
    gr_missing *missing = field;
    missing->allowed = true;
    missing->skips = choice(value, "skip") == 0;
    missing->value = gr_integer_value(0);
    return missing->skips || plain_number(gr_string_view_of(value), &missing->value)
               ? NULL
               : "skip, a number, or nan";
}

#define DTYPE(NAME) GR_BIT(GPUREDUCE_##NAME)
#define IF_NUMERIC(NAME, word, size, ARITHMETIC)                                                   \
    | (DTYPE(ARITHMETIC) != DTYPE(NONE) ? DTYPE(NAME) : 0)
enum {
    NUMERIC = 0 GR_DTYPES(IF_NUMERIC),
    NARROW_FLOATS = DTYPE(F16) | DTYPE(BF16) | DTYPE(F32),
    QUANTISED = DTYPE(INT8) | DTYPE(INT4)
};

#define AT(member) offsetof(gr_arguments, member)
#define PATH(which) "FILE", .read = read_path, .field = AT(files[which])
#define ARRAY(which) PATH(which), .role = GR_BIT(which)
#define TYPE(allowed) "T", .field = AT(dtype), .dtypes = (allowed)
#define FOR_NAMING .commands = (GR_COMMAND_BIT(GR_PUT) | GR_COMMAND_BIT(GR_TABLE))
#define FOR_TEXT .commands = GR_READING_FILES, .group = GR_TEXT_OPTIONS
#define FOR_ALL .commands = UINT64_MAX, .group = GR_GENERAL_OPTIONS

const gr_option gr_options[] = {
    {"--index", ARRAY(GR_INDEX), .help = "a row number for each entry, counted from 0",
     .except = GR_OPERATION_BIT(ROUTE) | GR_OPERATION_BIT(DOT)},
    {"--offsets", ARRAY(GR_OFFSETS), .help = "where each group starts, and where the last ends"},
    {"--lengths", ARRAY(GR_LENGTHS), .help = "the size of each group"},
    {"--gather", ARRAY(GR_GATHER), .help = "the row of the input that each entry reads",
     .except = GR_OPERATION_BIT(DOT)},
    {"--weights", ARRAY(GR_WEIGHTS), .help = "a weight for each entry, or for each head of its row",
     .except = GR_OPERATION_BIT(HISTOGRAM) | GR_OPERATION_BIT(BINCOUNT)},
    {"--weights", PATH(GR_WEIGHTS), .help = "a weight for each sample", .trait = GR_COUNTS_SAMPLES},
    {"--elementwise", NULL, "the index has a row number for each element",
     .flag = GPUREDUCE_ELEMENTWISE},
    {"--left", PATH(GR_GATHER), .help = "the row of the first FILE that each pair reads",
     .trait = GR_PAIRS_ROWS},
    {"--right", PATH(GR_INDEX), .help = "the row of the second FILE that each pair reads",
     .trait = GR_PAIRS_ROWS},
    {"--heads", "N", "a product for each of N equal parts of a row", read_positive, AT(heads),
     .parameter = GR_BIT(GR_HEADS)},
    {"--by", "COLUMN,...", "up to 4 columns of keys, by name or number", read_path, AT(by),
     .trait = GR_GROUPS_BY_KEY},
    {"--agg", "OP:COLUMN,...", "the folds; count needs no column, and is the default", read_path,
     AT(aggregates), .trait = GR_GROUPS_BY_KEY},
    {"-k", "N", "how many values to take, up to 1024", read_k, AT(k), .parameter = GR_BIT(GR_K)},
    {"--smallest", NULL, "take the smallest values, not the largest", .flag = GPUREDUCE_SMALLEST},
    {"--groups", "N", "the number of groups; every id is below it", read_count, AT(groups),
     .trait = GR_ROUTES},
    {"--index", PATH(GR_INDEX), .help = "the id of each row: its key, or its number from 0",
     .commands = GR_COMMAND_BIT(GR_SET)},
    {"--index", PATH(GR_INDEX), .help = "remove only these keys, from a keyed table",
     .commands = GR_COMMAND_BIT(GR_RM)},
    {"--ids", PATH(GR_INDEX), .help = "the first table's keys or row numbers, then the next one's",
     .commands = GR_COMMAND_BIT(GR_LOOKUP)},
    {"--lengths", PATH(GR_LENGTHS),
     .help = "the size of each table's bags; by default a row of ids is a bag",
     .commands = GR_COMMAND_BIT(GR_LOOKUP)},
    {"--weights", PATH(GR_WEIGHTS), .help = "a weight for each id",
     .commands = GR_COMMAND_BIT(GR_LOOKUP)},
    {"--op", "sum|mean|max|weighted_mean", "how a bag is pooled; sum by default", read_pooling,
     AT(op), .commands = GR_COMMAND_BIT(GR_LOOKUP)},
    {"--absent", "skip|zero", "leave out an id that its table lacks, or count it as zeros",
     read_absent, AT(absent), .commands = GR_COMMAND_BIT(GR_LOOKUP)},
    {"--padding", "ID", "leave out this id", read_key, AT(padding),
     .commands = GR_COMMAND_BIT(GR_LOOKUP)},
    {"--width", "N", "the number of values in a row", read_positive, AT(width),
     .commands = GR_COMMAND_BIT(GR_TABLE)},
    {"--rows", "N", "rows of zeros, found by number; with --keyed, room to reserve", read_count,
     AT(groups), .commands = GR_COMMAND_BIT(GR_TABLE)},
    {"--keyed", NULL, "find rows by 64-bit keys; the table starts empty, and grows", read_switch,
     AT(keyed), .commands = GR_COMMAND_BIT(GR_TABLE)},
    {"--max-rows", "N", "the most keys; needed with --keyed --share write", read_positive,
     AT(max_rows), .commands = GR_COMMAND_BIT(GR_TABLE)},
    {"--add", NULL, "add to the rows; a new key starts at zero", read_switch, AT(add),
     .commands = GR_COMMAND_BIT(GR_SET)},
    {"--batch", "N", "write N rows at a time, if the device has no room for all", read_positive,
     AT(batch), .commands = GR_COMMAND_BIT(GR_SET)},
    {"--keys", NULL, "list a keyed table's keys", read_switch, AT(keys),
     .commands = GR_COMMAND_BIT(GR_GET)},
    {"--long", NULL, "add each name's kind, its most keys, and whether it is saved", read_switch,
     AT(long_listing), .commands = GR_COMMAND_BIT(GR_LS)},
    {"--zeros", "SHAPE", "zeros, ROWS or ROWSxCOLUMNS of them; f64 by default", read_shape,
     AT(zeros), .commands = GR_COMMAND_BIT(GR_PUT)},
    {"--plan", NULL, "sort FILE as an index once, for --index @NAME", read_switch, AT(plan),
     .commands = GR_COMMAND_BIT(GR_PUT)},
    {"--rows", "N", "the number of groups; by default the largest index + 1", read_count,
     AT(groups), .commands = GR_COMMAND_BIT(GR_PUT), .trait = GR_TAKES_PLAN},
    {"--bins", "N", "the number of bins", read_count, AT(groups),
     .commands = GR_OPERATION_BIT(BINCOUNT)},
    {"--bins", "N[,N...]", "the number of equal bins; a list bins 2 or 3 columns together",
     read_bins, AT(bins), .parameter = GR_BIT(GR_RANGE)},
    {"--range", "LO:HI[,...]", "the outer edges; by default those of the finite values",
     read_ranges, AT(ranges), .parameter = GR_BIT(GR_RANGE)},
    {"--edges", "A,B,...", "rising edges; give it 2 or 3 times to bin columns together", read_edges,
     AT(edges), .parameter = GR_BIT(GR_RANGE), .repeats = UINT64_MAX},
    {"--axis", "0|1", "down each column (0) or along each row (1)", read_axis, AT(per),
     .parameter = GR_BIT(GR_PER)},
    {"--exclusive", NULL, "leave each element out of its own result", .flag = GPUREDUCE_EXCLUSIVE},
    {"--reverse", NULL, "run from the end", .flag = GPUREDUCE_REVERSE},
    {"--log", NULL, "give the logarithms", .flag = GPUREDUCE_LOG},
    {"--zero-masked", NULL, "a group that is all -inf gives zeros, not nan",
     .flag = GPUREDUCE_ZERO_MASKED},
    {"--pad-to", "N", "round each size up to a multiple of N", read_positive, AT(pad_to),
     .parameter = GR_BIT(GR_PAD_TO)},
    {"--align", "N", "refuse a split that is not a multiple of N", read_positive, AT(align),
     .parameter = GR_BIT(GR_ALIGN)},
    {"--strides", "A,B,...", "the factor of each output; 1 by default", read_strides, AT(strides),
     .commands = GR_OPERATION_BIT(OFFSETS)},
    {"--leading-zero", "1,0,...", "whether each output opens with 0; 1 by default", read_bits,
     AT(leading_zeros), .commands = GR_OPERATION_BIT(OFFSETS)},
    {"--out-dtype", "T,...", "i32 or i64 for each output; i64 by default", read_index_dtypes,
     AT(out_dtypes), .role = GR_BIT(GR_OUTPUTS), .except = GR_GROUPING},
    {"--ddof", "N", "var and std divide by the count less N", read_ddof, AT(ddof),
     .parameter = GR_BIT(GR_DDOF), .trait = GR_GROUPS_BY_KEY},
    {"--fill", "V", "the result of an empty group or skipped row; 0 by default", read_fill,
     AT(fill), .parameter = GR_BIT(GR_FILL), .except = GR_GROUPING},
    {"--fill", "V", "the result if all of a group's values are skipped; nan by default", read_fill,
     AT(fill), .trait = GR_GROUPS_BY_KEY},
    {"--skip-nan", NULL, "leave every nan out of its fold", .trait = GR_GROUPS_BY_KEY,
     .flag = GPUREDUCE_SKIP_NAN},
    {"--skip-invalid", NULL, "drop entries whose index is out of range",
     .commands = GR_COMMAND_BIT(GR_PUT) | GR_COMMAND_BIT(GR_SET), .flag = GPUREDUCE_SKIP_INVALID},
    {"--skip-invalid", NULL, "pass over keys that the table lacks",
     .commands = GR_COMMAND_BIT(GR_RM), .except = ~GR_COMMAND_BIT(GR_RM),
     .flag = GPUREDUCE_SKIP_INVALID},
    {"--deterministic", NULL, "give the same bits on every run",
     .commands = GR_COMMAND_BIT(GR_SET) | GR_COMMAND_BIT(GR_LOOKUP),
     .flag = GPUREDUCE_DETERMINISTIC},
    {"--dtype", TYPE(NUMERIC), .help = "convert the input to ", .commands = GR_COMPUTING,
     .except = GR_COMMAND_BIT(GR_UNIQUE)},
    {"--dtype", TYPE(NUMERIC | QUANTISED), .help = "convert the input to ",
     .commands = GR_COMMAND_BIT(GR_PUT)},
    {"--dtype", TYPE(NARROW_FLOATS | QUANTISED),
     .help = "the table's type, f32 by default: ", .commands = GR_COMMAND_BIT(GR_TABLE)},
    {"--dtype", TYPE(NARROW_FLOATS),
     .help = "the result's type, f32 by default: ", .commands = GR_COMMAND_BIT(GR_LOOKUP)},
    {"--packed", NULL, "FILE holds int8 or int4 rows already, as PyTorch packs them", read_switch,
     AT(packed), .commands = GR_COMMAND_BIT(GR_PUT) | GR_COMMAND_BIT(GR_SET)},
    {"--share", "read|write", "let other users read it, or write it too", read_sharing, AT(sharing),
     FOR_NAMING},
    {"--if-absent", NULL, "leave an array that has the name already as it is", read_switch,
     AT(if_absent), FOR_NAMING},
    {"--persist", NULL, "make the name outlive the daemon, as a table does by default", read_switch,
     AT(persist), FOR_NAMING},
    {"--no-persist", NULL, "let a table end with the daemon", read_switch, AT(no_persist),
     FOR_NAMING},
    {"--all-users", NULL, "reach every user's arrays; for root and the daemon's user",
     .commands = GR_COMMAND_BIT(GR_LS) | GR_COMMAND_BIT(GR_RM), .flag = GPUREDUCE_ALL_USERS},
    {"--reset", NULL, "zero the array in the same step", .commands = GR_COMMAND_BIT(GR_GET),
     .flag = GPUREDUCE_RESET},
    {"--fill", "V", "what --reset leaves in place of 0, such as inf for minima", read_fill,
     AT(fill), .commands = GR_COMMAND_BIT(GR_GET)},
    {"--output", "FILE", "write .npy, .csv, .tsv, .json or text; or @NAME", read_output,
     AT(outputs), .commands = GR_COMPUTING | GR_COMMAND_BIT(GR_GET) | GR_COMMAND_BIT(GR_LOOKUP),
     .except = GR_GROUPING, .repeats = GR_OPERATION_BIT(OFFSETS) | GR_OPERATION_BIT(ROUTE),
     .alias = "-o"},
    {"--output", "FILE", "write .csv, .tsv or .json", read_output, AT(outputs),
     .commands = GR_GROUPING, .alias = "-o"},
    {"--positions", ARRAY(GR_POSITIONS), .help = "write where each min or max was found",
     .except = GR_GROUPING | GR_OPERATION_BIT(TOPK)},
    {"--positions", PATH(GR_POSITIONS), .help = "write where each value was found",
     .commands = GR_OPERATION_BIT(TOPK)},
    {"--inverse", PATH(GR_POSITIONS),
     .help = "write each entry's row of the result, counted from 0", .commands = GR_GROUPING},
    {"--accumulate", NULL, "fold into what the output holds", .flag = GPUREDUCE_ACCUMULATE},
    {"--watch", NULL, "repeat, and show each counter's rate", read_switch, AT(watch),
     .commands = GR_COMMAND_BIT(GR_STATS)},
    {"--interval", "SECONDS", "between the rounds of --watch; 1 by default", read_seconds,
     AT(seconds), .commands = GR_COMMAND_BIT(GR_STATS)},
    {"--count", "N", "end --watch after N rounds", read_positive, AT(count),
     .commands = GR_COMMAND_BIT(GR_STATS)},
    {"--prometheus", NULL, "print Prometheus's text format", read_switch, AT(prometheus),
     .commands = GR_COMMAND_BIT(GR_STATS)},
    {"--output", "FILE", "replace FILE in one step, in every round", read_output, AT(outputs),
     .commands = GR_COMMAND_BIT(GR_STATS), .alias = "-o"},
    {"--clients", "N", "processes; 1 by default", read_positive, AT(clients),
     .commands = GR_COMMAND_BIT(GR_BENCH)},
    {"--depth", "N", "requests that each keeps in flight; 1 by default", read_positive, AT(depth),
     .commands = GR_COMMAND_BIT(GR_BENCH)},
    {"--size", "N", "f32 values that each request sums; 4096 by default", read_positive, AT(size),
     .commands = GR_COMMAND_BIT(GR_BENCH)},
    {"--seconds", "SECONDS", "how long to measure; 2 by default", read_seconds, AT(seconds),
     .commands = GR_COMMAND_BIT(GR_BENCH)},
    {"--no-rings", NULL, "keep every request on the socket", read_switch, AT(no_rings),
     .commands = GR_COMMAND_BIT(GR_BENCH)},
    {"--json", NULL, "print JSON", read_switch, AT(json),
     .commands = ~(GR_COMMAND_BIT(GR_PUT) | GR_COMMAND_BIT(GR_RM) | GR_COMMAND_BIT(GR_TABLE) |
                   GR_COMMAND_BIT(GR_SET) | GR_COMMAND_BIT(GR_SAVE) | GR_COMMAND_BIT(GR_RESTORE))},

    {"--separator", "S", "comma, semicolon, tab, space, none, or a character", read_separator,
     AT(dialect.separator), FOR_TEXT},
    {"--decimal", "point|comma", "the decimal mark", read_decimal, AT(dialect.decimal), FOR_TEXT},
    {"--header", NULL, "the table's first row names its columns", read_switch, AT(dialect.header),
     FOR_TEXT},
    {"--no-header", NULL, "the table's first row is data", read_switch, AT(dialect.no_header),
     FOR_TEXT},
    {"--one-row", "vector|table", "what a single row is; a vector by default", read_one_row,
     AT(dialect.one_row), FOR_TEXT, .except = GR_GROUPING},
    {"--skip", "N", "the table starts after N lines", read_skip, AT(dialect), FOR_TEXT},
    {"--footer", "N", "leave out the last N lines that are not blank", read_footer, AT(dialect),
     FOR_TEXT},
    {"--comment", "C", "what opens a comment, or none; # by default", read_comment, AT(dialect),
     FOR_TEXT},
    {"--missing", "skip|V", "leave out a cell that is empty or no number, or give it a value",
     read_missing, AT(missing), .commands = GR_SKIPPING, .group = GR_TEXT_OPTIONS},
    {"--missing", "V", "the value of a cell that is empty or no number", read_missing, AT(missing),
     .commands = GR_READING_VALUES | GR_COMMAND_BIT(GR_LOOKUP),
     .except = GR_SKIPPING | GR_COMMAND_BIT(GR_UNIQUE), .group = GR_TEXT_OPTIONS},

    {"--socket", "PATH", "the daemon's socket; also $GPUREDUCE_SOCKET", read_path, AT(socket),
     FOR_ALL},
    {"--help", NULL, "show help", read_switch, AT(help), FOR_ALL, .alias = "-h"},
    {"--version", NULL, "show the version", read_switch, AT(version), FOR_ALL},
    {0},
};
_Static_assert(sizeof gr_options / sizeof *gr_options <= GR_MAX_OPTIONS, "raise GR_MAX_OPTIONS");

const char *gr_option_read(const gr_option *option, const char *value, gr_arguments *arguments)
{
    void *field = (char *)arguments + option->field;
    arguments->flags |= option->flag;
    if (option->dtypes)
        return read_dtype(field, value, option->dtypes);
    return option->read ? option->read(field, value) : NULL;
}

bool gr_option_applies(const gr_option *option, int command)
{
    const gr_operation_info *info = gr_operation(command);
    if (option->except & GR_COMMAND_BIT(command))
        return false;
    return (option->commands & GR_COMMAND_BIT(command)) ||
           (info && ((option->role & (info->required | info->optional | info->grouping)) ||
                     (option->parameter & info->parameters) || (option->trait & info->traits) ||
                     (option->flag & gr_operation_flags(info))));
}
