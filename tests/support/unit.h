/* cmocka, with the headers that it needs first, and what the tests that use it share. */
#ifndef GR_TESTS_SUPPORT_UNIT_H
#define GR_TESTS_SUPPORT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A test that takes nothing from a fixture. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr((text), (part)))                                                               \
            fail_msg("\"%s\" lacks \"%s\"", (text), (part));                                       \
    } while (0)

/* The bytes of a string literal, which may hold NULs, as two arguments or fields. */
#define BYTES(literal) literal, sizeof(literal) - 1

#endif
