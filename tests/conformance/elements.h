/* Elements of every type as long double, which holds each of them exactly. Arrays are at `data`. */
#ifndef GR_TESTS_CONFORMANCE_ELEMENTS_H
#define GR_TESTS_CONFORMANCE_ELEMENTS_H

#include "proto/job/job.h"

/* A float type's significant bits, and the exponents of its least and greatest normal numbers. */
typedef struct gr_format {
    int precision, least, greatest;
} gr_format;

gr_format gr_format_of(gpureduce_dtype dtype);
long double gr_largest(gpureduce_dtype dtype);

/* The nearest value of the type, ties to even. An integer type saturates. */
long double gr_round_to(gpureduce_dtype dtype, long double value);

int64_t gr_load_integer(const gpureduce_array *array, uint64_t at);
long double gr_load_element(const gpureduce_array *array, uint64_t at);
void gr_store_element(const gpureduce_array *array, uint64_t at, long double value);

/* calloc() that ends the test when memory runs out. */
void *gr_must_allocate(size_t count, size_t size);

#endif
