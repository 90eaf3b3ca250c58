#include "client/python/native/handle.h"

PyTypeObject *gr_handle_type;

PyObject *gr_handle_new(gr_connection *connection, gr_garbage owned, gpureduce_array array)
{
    gr_handle *self = (gr_handle *)PyType_GenericAlloc(gr_handle_type, 0);
    if (!self) {
        gr_connection_discard(connection, owned);
        return NULL;
    }
    self->connection = (gr_connection *)Py_NewRef((PyObject *)connection);
    self->array = array;
    self->owned = owned;
    return (PyObject *)self;
}

static void release(gr_handle *self)
{
    if (!self->freed)
        gr_connection_discard(self->connection, self->owned);
    self->freed = true;
}

static PyObject *handle_free(gr_handle *self, PyObject *unused)
{
    (void)unused;
    release(self);
    return Py_NewRef(Py_None);
}

static void handle_dealloc(gr_handle *self)
{
    release(self);
    Py_DECREF(self->connection);
    gr_object_free(self);
}

static PyMethodDef methods[] = {{"free", GR_METHOD(handle_free), METH_NOARGS, NULL}, {0}};

static PyMemberDef members[] = {
    {"connection", T_OBJECT, offsetof(gr_handle, connection), READONLY, NULL},
    {"freed", T_BOOL, offsetof(gr_handle, freed), READONLY, NULL},
    {"address", T_ULONG, offsetof(gr_handle, array.data), READONLY, NULL},
    {"dtype", T_UINT, offsetof(gr_handle, array.dtype), READONLY, NULL},
    {"rows", T_ULONGLONG, offsetof(gr_handle, array.rows), READONLY, NULL},
    {"cols", T_ULONGLONG, offsetof(gr_handle, array.cols), READONLY, NULL},
    {"flags", T_UINT, offsetof(gr_handle, flags), READONLY, NULL},
    {"max_rows", T_ULONGLONG, offsetof(gr_handle, max_rows), READONLY, NULL},
    {0}};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, handle_dealloc}, {Py_tp_methods, methods}, {Py_tp_members, members}, {0}};

PyType_Spec gr_handle_spec = {"gpureduce._native.Handle", sizeof(gr_handle), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
