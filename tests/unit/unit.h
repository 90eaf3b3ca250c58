/* The names by which tests/client knows these headers. */
#include "tests/support/descriptors.h"
#include "tests/support/unit.h"

#define open_descriptors() ((int)gr_count_descriptors(getpid()))
