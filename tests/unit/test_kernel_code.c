/* Checks what the daemon says when a build has no machine code for the card, or the driver cannot
 * run what it has. */
#include "server/backend/cuda/kernel_code.h"
#include "tests/support/unit.h"

#include <stdio.h>
#include <string.h>

TEST(machine_code_serves_later_cards_of_its_own_major_version)
{
    static const struct {
        const char *architectures;
        int major, minor;
        bool compiles;
    } cases[] = {
        {"75-virtual 90", 9, 0, false},
        {"75-virtual 90", 7, 5, true},
        {"75-virtual 90", 8, 9, true},
        {"75-virtual 90", 12, 0, true},
        {"80-real 120-real", 8, 6, false},
        {"80-real 120-real", 12, 1, false},
        {"86", 8, 0, true},
        {"90a-virtual", 9, 0, true},
        {"90a-real", 9, 0, false},
        {"native", 8, 9, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(
            gr_kernel_code_needs_compiling(cases[i].architectures, cases[i].major, cases[i].minor),
            cases[i].compiles);
}

static char announced[512];

static void announce(const char *reason)
{
    snprintf(announced, sizeof announced, "%s", reason);
}

TEST(the_wait_names_the_card)
{
    struct cudaDeviceProp card = {.name = "Future GPU", .major = 99};
    gr_kernel_code_announce_wait(&(gr_backend_config){.announce_wait = announce}, &card);
    assert_non_null(strstr(announced, "no machine code for the Future GPU (sm_990)"));
}

TEST(an_error_of_the_driver_names_its_remedy)
{
    gr_error error;
    assert_int_equal(gr_kernel_code_explain(cudaErrorUnsupportedPtxVersion, &error),
                     GPUREDUCE_UNSUPPORTED);
    assert_non_null(strstr(error.message, "too old to compile this build's PTX"));
    gr_kernel_code_explain(cudaErrorInsufficientDriver, &error);
    assert_non_null(strstr(error.message, "update the driver"));
    gr_kernel_code_explain(cudaErrorNoKernelImageForDevice, &error);
    assert_non_null(strstr(error.message, "build on this host"));

    gr_error_set(&error, GPUREDUCE_NO_MEMORY, "out of memory");
    assert_int_equal(gr_kernel_code_explain(cudaErrorMemoryAllocation, &error),
                     GPUREDUCE_NO_MEMORY);
    assert_string_equal(error.message, "out of memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(machine_code_serves_later_cards_of_its_own_major_version),
        cmocka_unit_test(the_wait_names_the_card),
        cmocka_unit_test(an_error_of_the_driver_names_its_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
