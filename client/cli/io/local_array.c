#include "client/cli/io/local_array.h"

#include "client/cli/base/report.h"
#include "proto/job/job.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

static size_t mapped_bytes(const gpureduce_array *array)
{
    return gr_array_bytes(array) ? gr_array_bytes(array) : 1;
}

bool gr_local_array_new(const gpureduce_array *like, gpureduce_array *array)
{
    void *data = mmap(NULL, mapped_bytes(like), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (data == MAP_FAILED)
        return gr_refuse("cannot allocate %" PRIu64 " bytes for the array: %s",
                         gr_array_bytes(like), strerror(errno));
    *array = gpureduce_array_at(data, like->dtype, like->rows, like->cols);
    return true;
}

bool gr_local_row_numbers(uint64_t rows, gpureduce_array *index)
{
    if (!gr_local_array_new(&(gpureduce_array){.dtype = GPUREDUCE_I64, .rows = rows, .cols = 1},
                            index))
        return false;
    for (uint64_t row = 0; row < rows; row++)
        ((int64_t *)index->data)[row] = (int64_t)row;
    return true;
}

void gr_local_array_free(gpureduce_array *array)
{
    if (array->data)
        munmap(array->data, mapped_bytes(array));
    array->data = NULL;
}
