/* gpureduce._native: its types and functions, and the numbers of the public headers. */
#include "client/python/native/builder.h"
#include "client/python/native/dlpack.h"
#include "client/python/native/fork.h"
#include "client/python/native/methods.h"
#include "client/python/native/ndarray.h"
#include "client/python/native/pending.h"
#include "client/python/native/request.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct named_number {
    const char *name;
    long value;
} named_number;

static const named_number operations[] = {
#define GR_OPERATION(NAME, name, ...) {#name, GPUREDUCE_##NAME},
#include "proto/job/operations.def"
#undef GR_OPERATION
};

/* clang-format off */
#define N(NAME) {#NAME, GPUREDUCE_##NAME}
static const named_number numbers[] = {
    N(MAX_INPUTS), N(MAX_OUTPUTS), N(MAX_KEYS),
    N(INVALID), N(BAD_DATA), N(NO_MEMORY), N(LIMIT), N(NOT_FOUND), N(EXISTS), N(DENIED), N(STALE),
    N(CANCELLED), N(TIMEOUT), N(UNREACHABLE), N(DISCONNECTED), N(OUTCOME_UNKNOWN), N(RESTARTED), N(DAMAGED),
    N(DEVICE_FAULT), N(UNSUPPORTED),
    N(F32), N(F64), N(F16), N(BF16), N(I32), N(I64), N(PLAN), N(INT8), N(INT4),
    N(PER_COLUMN), N(PER_ROW), N(HOST), N(DEVICE), N(SUM), N(MEAN), N(MAX), N(WEIGHTED_MEAN),
    N(DETERMINISTIC), N(ACCUMULATE), N(SKIP_INVALID), N(EXCLUSIVE), N(REVERSE), N(RESET),
    N(ZERO_INVALID), N(SKIP_PADDING), N(SKIP_NAN), N(ELEMENTWISE), N(LOG), N(ZERO_MASKED),
    N(SMALLEST), N(UNSIGNED), N(TABLE), N(KEYED),
    N(NO_RINGS), N(NO_SPIN), N(NO_RECONNECT), N(OTHERS_READ), N(OTHERS_WRITE), N(IF_ABSENT),
    N(PERSIST), N(NO_PERSIST), N(REFUSED)};

/* Python's word for each of these is its name in lower case. */
#define O(NAME) [GPUREDUCE_##NAME] = #NAME
static const char *const operators[] = {
    O(SUM), O(MEAN), O(PROD), O(MIN), O(MAX), O(ARGMIN), O(ARGMAX), O(VAR), O(STD), O(LOGSUMEXP),
    O(WEIGHTED_MEAN), O(COUNT), O(FIRST), O(LAST)};

#define F(NAME) [GPUREDUCE_FAULT_##NAME] = #NAME
static const char *const fault_codes[] = {
    F(NONE), F(INDEX), F(GATHER), F(LOOKUP), F(BIN), F(OFFSET_START), F(OFFSET_ORDER),
    F(OFFSET_END), F(LENGTH_NEGATIVE), F(LENGTH_LONG), F(LENGTH_SHORT), F(SPLIT_NEGATIVE),
    F(SPLIT_ALIGN), F(SPLIT_OVERFLOW), F(ABSENT), F(UNQUANTISABLE), F(CAPACITY), F(PAIR),
    F(EDGE_ORDER)};
/* clang-format on */

static bool add_words(PyObject *module, const char *name, const char *const *names, size_t count)
{
    PyObject *words = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; words && i < count; i++) {
        PyObject *upper = PyUnicode_FromString(names[i]);
        PyObject *word = upper ? PyObject_CallMethod(upper, "lower", NULL) : NULL;
        Py_XDECREF(upper);
        if (word)
            PyUnicode_InternInPlace(&word);
        if (!word || PyTuple_SetItem(words, (Py_ssize_t)i, word))
            Py_CLEAR(words);
    }
    bool added = words && !PyModule_AddObjectRef(module, name, words);
    Py_XDECREF(words);
    return added;
}

static bool add_operations(PyObject *module)
{
    PyObject *by_word = PyDict_New();
    for (size_t i = 0; by_word && i < COUNT(operations); i++) {
        PyObject *number = PyLong_FromLong(operations[i].value);
        if (!number || PyDict_SetItemString(by_word, operations[i].name, number))
            Py_CLEAR(by_word);
        Py_XDECREF(number);
    }
    bool added = by_word && !PyModule_AddObjectRef(module, "OPERATIONS", by_word);
    Py_XDECREF(by_word);
    return added;
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpecWithBases(spec, (PyObject *)base);
    if (type && PyModule_AddType(module, type))
        Py_CLEAR(type);
    return type;
}

static bool fill(PyObject *module)
{
    for (size_t i = 0; i < COUNT(numbers); i++)
        if (PyModule_AddIntConstant(module, numbers[i].name, numbers[i].value))
            return false;
    return add_operations(module) && add_words(module, "OPERATORS", operators, COUNT(operators)) &&
           add_words(module, "FAULT_CODES", fault_codes, COUNT(fault_codes)) &&
           (gr_connection_type = add_type(module, &gr_connection_spec, NULL)) &&
           (gr_handle_type = add_type(module, &gr_handle_spec, NULL)) &&
           (gr_job_type = add_type(module, &gr_job_spec, NULL)) &&
           (gr_request_type = add_type(module, &gr_request_spec, NULL)) &&
           add_type(module, &gr_pending_spec, NULL) &&
           add_type(module, &gr_builder_spec, gr_job_type) && gr_builder_setup() &&
           gr_ndarray_setup() && gr_job_setup(module) &&
           !PyModule_AddFunctions(module, gr_fork_functions) &&
           !PyModule_AddFunctions(module, gr_dlpack_functions);
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gpureduce._native",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
