/* Recognises a repeated `job` frame without decoding it. */
#include "proto/wire/message.h"

#include <string.h>

/* The length of a request's `[0, id,` in the forms that encoders choose, or 0 for any other. */
static size_t read_head(const unsigned char *frame, size_t size, uint32_t *id)
{
    enum { ARRAY_OF_4 = 0x94, FIRST_NOT_FIXINT = 0x80, UINT_8 = 0xcc, UINT_32 = 0xce, LONGEST = 7 };
    if (size <= LONGEST || frame[0] != ARRAY_OF_4 || frame[1] != 0)
        return 0;
    *id = frame[2];
    if (frame[2] < FIRST_NOT_FIXINT)
        return 3;
    if (frame[2] < UINT_8 || frame[2] > UINT_32)
        return 0;
    size_t end = 3 + ((size_t)1 << (frame[2] - UINT_8));
    *id = 0;
    for (size_t at = 3; at < end; at++)
        *id = *id << 8 | frame[at];
    return end;
}

bool gr_repeat_cache_match(gr_repeat_cache *cache, const void *frame, size_t size,
                           gr_request *request)
{
    uint32_t id = 0;
    size_t head = read_head(frame, size, &id);
    if (!head || size - head != cache->size ||
        memcmp((const char *)frame + head, cache->call, cache->size) != 0)
        return false;
    *request =
        (gr_request){.id = id, .method = GR_METHOD_JOB, .jobs = &cache->job.fields, .job_count = 1};
    return true;
}

void gr_repeat_cache_set_job(gr_repeat_cache *cache, const gpureduce_job *fields)
{
    cache->size = 0;
    gr_job_init(&cache->job, fields);
}

void gr_repeat_cache_set_frame(gr_repeat_cache *cache, const void *frame, size_t size)
{
    uint32_t id = 0;
    size_t head = read_head(frame, size, &id);
    if (!head || size - head > sizeof cache->call || cache->job.fields.tables)
        return;
    cache->size = size - head;
    memcpy(cache->call, (const char *)frame + head, cache->size);
}
