/* Memory limits, read from a made-up cgroup tree. */
#include "server/backend/host_memory.h"
#include "tests/support/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "/tmp/gpureduce-XXXXXX";

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

TEST(the_lowest_limit_above_counts)
{
    assert_true(mkdir("slice", 0700) == 0 && mkdir("slice/unit", 0700) == 0);
    write_file("member", "0::/slice/unit\n");
    write_file("slice/unit/memory.max", "max\n");
    assert_int_equal(gr_cgroup_limit("member", "."), UINT64_MAX);
    write_file("slice/unit/memory.max", "8589934592\n");
    assert_int_equal(gr_cgroup_limit("member", "."), 8589934592);
    write_file("slice/memory.max", "4096\n");
    assert_int_equal(gr_cgroup_limit("member", "."), 4096);
}

/* Its membership names a path that only the host can see. */
TEST(a_version_1_container_has_its_limit_at_the_top)
{
    assert_int_equal(mkdir("memory", 0700), 0);
    write_file("member", "5:cpu,cpuacct:/box/1\n4:memory:/box/1\n0::/\n");
    write_file("memory/memory.limit_in_bytes", "1048576\n");
    assert_int_equal(gr_cgroup_limit("member", "."), 1048576);
    assert_int_equal(gr_cgroup_limit("missing", "."), UINT64_MAX);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_limit_above_counts),
        cmocka_unit_test(a_version_1_container_has_its_limit_at_the_top),
    };
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0 || failures;
}
