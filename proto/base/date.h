/* A time of day as text. */
#ifndef GR_PROTO_BASE_DATE_H
#define GR_PROTO_BASE_DATE_H

#include <stdint.h>
#include <time.h>

typedef struct gr_date {
    char text[32];
} gr_date;

/* Spells microseconds since 1970 as RFC 3339 does, to the second and in UTC. */
static inline gr_date gr_date_of(uint64_t microseconds)
{
    time_t seconds = (time_t)(microseconds / 1000000);
    struct tm parts = {0};
    gr_date date = {""};
    gmtime_r(&seconds, &parts);
    strftime(date.text, sizeof date.text, "%FT%TZ", &parts);
    return date;
}

#endif
