/* Rows of strings and numbers. The library's visitors write them without the GIL, so that no Python
 * code runs inside the library, and they become a list of lists afterwards. */
#ifndef GR_CLIENT_PYTHON_NATIVE_RECORDS_H
#define GR_CLIENT_PYTHON_NATIVE_RECORDS_H

#include "client/python/native/base.h"

/* NULL is written as an empty string. */
void gr_record_text(FILE *stream, const char *text);
void gr_record_whole(FILE *stream, uint64_t number);
void gr_record_real(FILE *stream, double number);
void gr_record_end(FILE *stream);

PyObject *gr_records_read(const char *bytes, size_t size);

#endif
