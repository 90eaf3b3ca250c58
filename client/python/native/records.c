#include "client/python/native/records.h"

enum { TEXT, WHOLE, REAL, END };

static void write_field(FILE *stream, int tag, const void *bytes, size_t size)
{
    fputc(tag, stream);
    fwrite(bytes, 1, size, stream);
}

void gr_record_text(FILE *stream, const char *text)
{
    write_field(stream, TEXT, text ? text : "", text ? strlen(text) + 1 : 1);
}

void gr_record_whole(FILE *stream, uint64_t number)
{
    write_field(stream, WHOLE, &number, sizeof number);
}

void gr_record_real(FILE *stream, double number)
{
    write_field(stream, REAL, &number, sizeof number);
}

void gr_record_end(FILE *stream)
{
    fputc(END, stream);
}

static PyObject *read_field(const char **at)
{
    const char *value = *at + 1;
    char tag = **at;
    if (tag == TEXT) {
        *at = value + strlen(value) + 1;
        return PyUnicode_DecodeFSDefault(value);
    }
    union {
        uint64_t whole;
        double real;
    } number;
    memcpy(&number, value, sizeof number);
    *at = value + sizeof number;
    return tag == WHOLE ? PyLong_FromUnsignedLongLong(number.whole)
                        : PyFloat_FromDouble(number.real);
}

/* Takes over the reference to `item`, and drops `list` if either is missing or this fails. */
static PyObject *append(PyObject *list, PyObject *item)
{
    if (!item || PyList_Append(list, item))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *read_row(const char **at)
{
    PyObject *row = PyList_New(0);
    while (row && **at != END)
        row = append(row, read_field(at));
    ++*at;
    return row;
}

PyObject *gr_records_read(const char *bytes, size_t size)
{
    PyObject *rows = PyList_New(0);
    for (const char *at = bytes; rows && at < bytes + size;)
        rows = append(rows, read_row(&at));
    return rows;
}
