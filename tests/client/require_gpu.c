/* Link this into an ordinary program to make it report itself skipped where there is no GPU. */
#include "tests/support/daemon.h"

__attribute__((constructor)) static void require_gpu(void)
{
    gr_test_require_gpu();
}
