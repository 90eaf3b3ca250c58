/* Scans a number under a given decimal mark, and converts it with correct rounding. */
#include "client/cli/formats/number.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

/* The longest number that is accepted has room for any f64 written out in full. */
enum { MAX_NUMBER_LENGTH = 1100, EXPONENT_CAP = 100000, EXACT_POWERS = 22 };

/* The state of scanning one number. Its value is digits * 10^exponent, unless it is `special`,
 * which means NaN or infinity. */
typedef struct scan {
    gr_string_view rest;
    bool negative;
    bool special;
    bool marked; /* The text contains a point or a comma. */
    double special_value;
    int exponent;
    int count;
    uint64_t mantissa; /* The digits as an integer, which saturates at UINT64_MAX. */
    bool saturated;
    char *digits; /* Receives the digits as text, unless it is NULL. */
} scan;

static bool at_digit(const gr_string_view *text)
{
    return text->length && *text->at >= '0' && *text->at <= '9';
}

static char take_byte(gr_string_view *text)
{
    text->length--;
    return *text->at++;
}

static bool take_if(gr_string_view *text, char wanted)
{
    return text->length && *text->at == wanted && take_byte(text);
}

static int take_digits(scan *number)
{
    int before = number->count;
    for (; at_digit(&number->rest); number->count++) {
        char digit = take_byte(&number->rest);
        if (number->digits)
            number->digits[number->count] = digit;
        if (__builtin_mul_overflow(number->mantissa, 10, &number->mantissa) ||
            __builtin_add_overflow(number->mantissa, digit - '0', &number->mantissa)) {
            number->mantissa = UINT64_MAX;
            number->saturated = true;
        }
    }
    return number->count - before;
}

/* Consumes a sign, if there is one. Returns true for a minus, either ASCII or U+2212. */
static bool take_sign(gr_string_view *text)
{
    return !take_if(text, '+') && (take_if(text, '-') || gr_string_view_take(text, "\u2212"));
}

static bool take_group_mark(scan *number, char mark)
{
    gr_string_view *text = &number->rest;
    if (take_if(text, mark == '.' ? ',' : '.')) {
        number->marked = true;
        return true;
    }
    return take_if(text, '\'') || take_if(text, ' ') || gr_string_view_take(text, "\u00A0") ||
           gr_string_view_take(text, "\u202F") || gr_string_view_take(text, "\u2009") ||
           gr_string_view_take(text, "\u2019");
}

static bool take_exponent(scan *number)
{
    bool negative = take_sign(&number->rest);
    int size = 0;
    if (!at_digit(&number->rest))
        return false;
    while (at_digit(&number->rest)) {
        int digit = take_byte(&number->rest) - '0';
        size = size < EXPONENT_CAP ? size * 10 + digit : size;
    }
    number->exponent += negative ? -size : size;
    return true;
}

static bool spells_nan(gr_string_view word)
{
    return word.length == 3 && strncasecmp(word.at, "nan", 3) == 0;
}

static gr_number_form scan_word(scan *number)
{
    static const char *const infinities[] = {"inf", "infinity", "\u221E", NULL};
    number->special = true;
    number->special_value = gr_among_names(number->rest, infinities) ? INFINITY : NAN;
    return isinf(number->special_value) || spells_nan(number->rest) ? GR_UNMARKED : GR_NOT_A_NUMBER;
}

static gr_number_form scan_number(scan *number, char mark)
{
    gr_string_view *text = &number->rest;
    if (text->length > MAX_NUMBER_LENGTH)
        return GR_NOT_A_NUMBER;
    number->negative = take_sign(text);
    if (!at_digit(text) && !(text->length && *text->at == mark))
        return scan_word(number);

    bool may_group = *text->at != '0';
    int leading = take_digits(number);
    while (text->length && may_group && leading <= 3 && take_group_mark(number, mark))
        if (take_digits(number) != 3)
            return GR_NOT_A_NUMBER;
    if (!text->length)
        return number->marked ? GR_GROUPED : GR_DIGITS;

    bool grouped = number->count > leading;
    if (take_if(text, mark)) {
        number->marked = true;
        number->exponent = -take_digits(number);
        /* NumPy prints floats like "5.", so that is a number. "5," is more likely an item of a
         * list. */
        if (!number->count || (mark == ',' && !number->exponent))
            return GR_NOT_A_NUMBER;
    }
    if (!grouped && (take_if(text, 'e') || take_if(text, 'E')) && !take_exponent(number))
        return GR_NOT_A_NUMBER;
    if (text->length)
        return GR_NOT_A_NUMBER;
    return number->marked ? GR_DECIMAL : GR_UNMARKED;
}

gr_number_form gr_number_form_of(gr_string_view text, char mark)
{
    scan number = {.rest = text};
    return scan_number(&number, mark);
}

bool gr_is_number(gr_string_view text)
{
    return gr_number_form_of(text, '.') || gr_number_form_of(text, ',');
}

bool gr_is_nan(gr_string_view text)
{
    take_sign(&text);
    return spells_nan(text);
}

static double size_of(const scan *number)
{
    static const double powers[EXACT_POWERS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (number->special)
        return number->special_value;
    /* Both operands are exact in an f64, so a single multiplication or division rounds
     * correctly. */
    if (number->mantissa <= UINT64_C(1) << 53 && abs(number->exponent) <= EXACT_POWERS)
        return number->exponent < 0 ? (double)number->mantissa / powers[-number->exponent]
                                    : (double)number->mantissa * powers[number->exponent];
    number->digits[number->count] = 'e';
    gr_value_format(number->digits + number->count + 1, gr_integer_value(number->exponent),
                    GPUREDUCE_I64);
    return strtod(number->digits, NULL);
}

bool gr_number_read(gr_string_view text, char mark, gr_value *value)
{
    char digits[MAX_NUMBER_LENGTH + 1 + GR_VALUE_TEXT_MAX];
    scan number = {.rest = text, .digits = digits};
    gr_number_form form = scan_number(&number, mark);
    if (!form)
        return false;
    double size = size_of(&number);
    *value = gr_real_value(number.negative ? -size : size);
    if (form <= GR_GROUPED && number.mantissa <= (uint64_t)INT64_MAX + number.negative) {
        value->is_integer = true;
        value->integer = (int64_t)(number.negative ? -number.mantissa : number.mantissa);
    }
    return number.special || isfinite(size);
}

/* Consumes the rest of the text, which must be the digits of a number that fits 64 bits. */
static bool take_only_digits(scan *number)
{
    return number->rest.length <= MAX_NUMBER_LENGTH && take_digits(number) &&
           !number->rest.length && !number->saturated;
}

bool gr_key_read(gr_string_view text, int64_t *key)
{
    scan number = {.rest = text};
    bool negative = take_sign(&number.rest);
    if (!take_only_digits(&number))
        return false;
    *key = (int64_t)(negative ? -number.mantissa : number.mantissa);
    return !negative || *key <= 0;
}

bool gr_count_read(gr_string_view text, uint64_t *count)
{
    scan number = {.rest = text};
    if (!take_only_digits(&number))
        return false;
    *count = number.mantissa;
    return number.mantissa <= INT64_MAX;
}
