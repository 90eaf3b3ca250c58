#include "client/python/native/dlpack.h"

/* The start of DLPack's DLTensor, with which the capsule named "dltensor" begins. */
typedef struct tensor {
    void *data;
    int32_t device_type, device_id, axes;
    uint8_t code, bits;
} tensor;

enum { UNSIGNED_CODE = 1, BFLOAT_CODE = 4 };

static PyObject *relabel_bfloat16(PyObject *module, PyObject *capsule)
{
    (void)module;
    tensor *exported = PyCapsule_GetPointer(capsule, "dltensor");
    if (!exported)
        return NULL;
    if (exported->code != BFLOAT_CODE || exported->bits != 16)
        return Py_NewRef(Py_False);
    exported->code = UNSIGNED_CODE;
    return Py_NewRef(Py_True);
}

PyMethodDef gr_dlpack_functions[] = {{"relabel_bfloat16", relabel_bfloat16, METH_O, NULL}, {0}};
