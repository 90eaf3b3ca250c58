/* Tests the arithmetic that the inner loops implement themselves: exp(), and the f16 and bf16
 * conversions. The conversions are checked for every value and for every midpoint between two. */
#include "kernels/cpu/core/simd.h"
#include "tests/support/random.h"
#include "tests/support/unit.h"

#include <math.h>
#include <string.h>

typedef struct format {
    gpureduce_dtype dtype;
    int fraction_bits, bias;
    unsigned infinity;
} format;

enum { SIGN = 0x8000, COPIES = 19 /* enough for the vector loop and its remainder */ };

/* Decodes a positive 16-bit float. The bits of infinity are decoded as the next power of two, so
 * that the largest finite value has a midpoint above it too. */
static double value_of(const format *type, unsigned bits)
{
    int exponent = (int)bits >> type->fraction_bits;
    unsigned one = 1U << type->fraction_bits;
    return ldexp(bits % one + (exponent ? one : 0),
                 (exponent ? exponent : 1) - type->bias - type->fraction_bits);
}

static float widen(const gr_simd *simd, const format *type, unsigned bits)
{
    uint16_t narrow[COPIES];
    float wide[COPIES];
    for (int i = 0; i < COPIES; i++)
        narrow[i] = (uint16_t)bits;
    simd->convert[type->dtype][GPUREDUCE_F32](wide, narrow, COPIES);
    assert_memory_equal(&wide[0], &wide[COPIES - 1], sizeof *wide);
    return wide[0];
}

static void check_narrowing(const gr_simd *simd, const format *type, float value, unsigned bits)
{
    float wide[COPIES];
    uint16_t narrow[COPIES];
    for (int i = 0; i < COPIES; i++)
        wide[i] = i % 2 ? -value : value;
    simd->convert[GPUREDUCE_F32][type->dtype](narrow, wide, COPIES);
    for (int i = 0; i < COPIES; i++)
        assert_int_equal(narrow[i], i % 2 ? bits | SIGN : bits);
}

static void check_format(const gr_simd *simd, const format *type)
{
    for (unsigned bits = 0; bits < type->infinity; bits++) {
        float value = (float)value_of(type, bits);
        float tie = (float)((value + value_of(type, bits + 1)) / 2);
        assert_true(widen(simd, type, bits) == value);
        assert_true(widen(simd, type, bits | SIGN) == -value);
        check_narrowing(simd, type, value, bits);
        check_narrowing(simd, type, nextafterf(tie, 0), bits);
        check_narrowing(simd, type, tie, bits + bits % 2);
        check_narrowing(simd, type, nextafterf(tie, INFINITY), bits + 1);
    }
    assert_true(widen(simd, type, type->infinity) == INFINITY);
    check_narrowing(simd, type, INFINITY, type->infinity);
    for (unsigned bits = type->infinity + 1; bits < SIGN; bits++) {
        float value = widen(simd, type, bits);
        assert_true(isnan(value));
        check_narrowing(simd, type, value, bits | 1U << (type->fraction_bits - 1));
    }
}

TEST(halves_round_to_nearest_even)
{
    static const format formats[] = {{GPUREDUCE_F16, 10, 15, 0x7c00},
                                     {GPUREDUCE_BF16, 7, 127, 0x7f80}};
    for (int i = 0; i < 2; i++) {
        check_format(&gr_simd_portable, &formats[i]);
        check_format(gr_cpu_simd(), &formats[i]);
    }
}

TEST(exponentials_are_within_two_ulps)
{
    gr_random random = {1};
    double given[GR_BLOCK] = {0, -INFINITY, -0x1p-1074, -1e300};
    double found[GR_BLOCK];
    for (int round = 0; round < 100; round++) {
        for (int i = 4; i < GR_BLOCK; i++)
            given[i] = gr_random_unit(&random) * (i % 2 ? -760 : -2);
        memcpy(found, given, sizeof found);
        gr_cpu_simd()->exponentiate(found, GR_BLOCK);
        for (int i = 0; i < GR_BLOCK; i++) {
            long double exact = expl(given[i]);
            double ulp = nextafter((double)exact, INFINITY) - (double)exact;
            assert_true(fabsl(found[i] - exact) <= 2 * ulp);
        }
        assert_true(found[0] == 1 && found[1] == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(halves_round_to_nearest_even),
                                       cmocka_unit_test(exponentials_are_within_two_ulps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
