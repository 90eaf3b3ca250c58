/* Classifies the cells of the first rows, and finds by majority the table's width and its numeric
 * columns. */
#include "client/cli/formats/sample.h"

#include "client/cli/formats/number.h"

#include <ctype.h>

/* A sample of very wide rows stops at SAMPLE_BYTES. It always has MIN_ROWS rows if the text does,
 * which is enough for a title, a header and some data. */
enum { SAMPLE_BYTES = 1 << 20, MIN_ROWS = 8, FIRST_YEAR = 1900, LAST_YEAR = 2100 };

/* Returns whether the text starts with an ASCII, full-width or Arabic-Indic digit. */
static bool opens_with_digit(gr_string_view text)
{
    bool wide = gr_string_view_take(&text, "\xEF\xBC");
    bool arabic = !wide && gr_string_view_take(&text, "\xD9");
    unsigned char zero = arabic ? 0xA0 : '0';
    return text.length && (unsigned)((unsigned char)*text.at - (wide ? 0x90 : zero)) < 10;
}

/* Returns whether the last word is a decimal number. That makes "about 12.5" a malformed value,
 * while "Sensor 1" is a name. */
static bool ends_in_decimal(gr_string_view field)
{
    const char *space = memrchr(field.at, ' ', field.length);
    if (!space)
        return false;
    gr_string_view word = {space + 1, (size_t)(field.at + field.length - space - 1)};
    return gr_number_form_of(word, '.') == GR_DECIMAL || gr_number_form_of(word, ',') == GR_DECIMAL;
}

bool gr_means_absent(gr_string_view text)
{
    static const char *const absent[] = {"na", "n/a", "null", "none", "-", "--", "?", ".", NULL};
    return gr_among_names(text, absent) || gr_is_formula_error(text);
}

static bool is_malformed_number(gr_string_view field)
{
    static const char *const signs[] = {"\u20AC", "\u00A3", "\u00A5", "\u2212", "\u2013", "\uFF0D"};
    if (gr_means_absent(field) || ends_in_decimal(field))
        return true;
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        gr_string_view_take(&field, signs[i]);
    for (; field.length && (ispunct((unsigned char)*field.at) || *field.at == ' '); field.length--)
        field.at++;
    return opens_with_digit(field);
}

static void add_number(gr_sample_row *row, gr_string_view field, uint64_t *year)
{
    uint64_t previous = *year;
    bool is_count = gr_count_read(field, year);
    bool is_year = is_count && *year >= FIRST_YEAR && *year <= LAST_YEAR;
    row->all_years = is_year && (!row->numbers || row->all_years);
    row->counting = is_count && *year == row->numbers && (!row->numbers || row->counting);
    row->fractional |= memchr(field.at, '.', field.length) || memchr(field.at, ',', field.length);
    row->consecutive_years =
        is_year && (!row->numbers || (row->consecutive_years && *year == previous + 1));
    row->zero_padded |=
        row->width && field.length > 1 && field.at[0] == '0' && isdigit((unsigned char)field.at[1]);
    row->numbers++;
}

static void describe_row(gr_sample_row *row, gr_cursor *cursor)
{
    uint64_t year = 0;
    row->start = *cursor;
    for (gr_string_view field; gr_cursor_field(cursor, &field); row->width++) {
        uint64_t bit = UINT64_C(1) << (row->width < 63 ? row->width : 63);
        if (!field.length)
            continue;
        row->filled = row->width + 1;
        if (gr_is_number(field)) {
            row->number_mask |= bit;
            add_number(row, field, &year);
        } else if (is_malformed_number(field)) {
            row->malformed_mask |= bit;
        } else {
            row->name_mask |= bit;
        }
    }
}

static bool is_all_numbers(const gr_sample_row *row)
{
    return row->numbers && row->numbers == row->filled;
}

/* Rows without numbers count towards the layout only if no row has a number. */
static bool votes_on_layout(const gr_sample *sample, const gr_sample_row *row)
{
    return row->numbers || sample->first_numeric == sample->count;
}

/* Returns the most common width. A tie goes to the later row, since titles come first. */
static size_t commonest_width(const gr_sample *sample)
{
    size_t width = 1;
    int max_votes = 1;
    for (int i = 0; i < sample->count; i++) {
        int votes = 0;
        for (int j = 0; j <= i; j++)
            votes += votes_on_layout(sample, &sample->rows[j]) &&
                     sample->rows[j].width == sample->rows[i].width;
        if (votes >= max_votes && votes_on_layout(sample, &sample->rows[i])) {
            max_votes = votes;
            width = sample->rows[i].width;
        }
    }
    return width;
}

static void find_number_columns(gr_sample *sample)
{
    int voters = 0;
    int votes[64] = {0};
    for (const gr_sample_row *row = sample->rows; row < sample->rows + sample->count; row++) {
        if (row->width != sample->width || !votes_on_layout(sample, row))
            continue;
        voters++;
        sample->filled = row->filled > sample->filled ? row->filled : sample->filled;
        for (int column = 0; column < 64; column++)
            votes[column] += (int)(row->number_mask >> column & 1);
    }
    for (int column = 0; column < 64; column++)
        if (votes[column] && 2 * votes[column] >= voters)
            sample->number_mask |= UINT64_C(1) << column;
}

static bool is_clearly_data(const gr_sample *sample, const gr_sample_row *row)
{
    return is_all_numbers(row) || (row->numbers && row->width == sample->width &&
                                   !(sample->number_mask & ~row->number_mask));
}

void gr_sample_take(gr_sample *sample, gr_cursor text, char separator)
{
    const char *begin = text.at;
    text.separator = separator;
    memset(sample, 0, sizeof *sample);
    for (gr_row_kind kind; sample->count < GR_SAMPLE_ROWS && (kind = gr_cursor_row(&text));) {
        gr_sample_row *row = &sample->rows[sample->count];
        if (kind == GR_COMMENT) {
            row->comment = text;
            gr_cursor_line(&text);
            continue;
        }
        describe_row(row, &text);
        sample->first_numeric += sample->first_numeric == sample->count && !row->numbers;
        if (++sample->count >= MIN_ROWS && text.at - begin > SAMPLE_BYTES)
            break;
    }
    sample->width = commonest_width(sample);
    find_number_columns(sample);
    while (sample->first_data < sample->count &&
           !is_clearly_data(sample, &sample->rows[sample->first_data]))
        sample->first_data++;
}

bool gr_sample_names_columns(const gr_sample *sample, int row)
{
    const gr_sample_row *names = &sample->rows[row];
    /* pandas and R leave the column of row labels unnamed. */
    uint64_t needed = sample->number_mask & (sample->width > 1 ? ~UINT64_C(1) : 1);
    return !names->numbers && names->name_mask && names->filled >= sample->filled &&
           names->filled <= sample->width && !(names->malformed_mask & sample->number_mask) &&
           !(needed & ~names->name_mask);
}

int gr_sample_find_name(const gr_sample *sample, gr_string_view name)
{
    for (int i = 0; i < sample->count; i++) {
        const gr_sample_row *row = &sample->rows[i];
        gr_cursor cursor = row->start;
        if (row->filled > sample->width || row->width < sample->filled ||
            (i > sample->first_data && !gr_sample_names_columns(sample, i)))
            continue;
        for (gr_string_view field; gr_cursor_field(&cursor, &field);)
            if (gr_same_name(field, name) && !gr_is_number(field))
                return i;
    }
    return -1;
}

int gr_sample_regular_rows(const gr_sample *sample)
{
    int count = 0;
    for (int i = sample->first_data; i < sample->count; i++)
        count += sample->rows[i].width == sample->width;
    return count;
}

int gr_sample_numeric_rows(const gr_sample *sample)
{
    int count = 0;
    for (int i = sample->first_data; i < sample->count; i++)
        count += sample->rows[i].width == sample->width && is_all_numbers(&sample->rows[i]);
    return count;
}
