/* Linked into a program that knows nothing of tests, to have it skipped where there is no GPU. */
#include "tests/support/daemon.h"

__attribute__((constructor)) static void require_gpu(void)
{
    gr_test_require_gpu();
}
