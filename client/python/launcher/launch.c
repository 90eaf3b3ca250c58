#include "client/python/launcher/launch.h"

#include "proto/job/check.h"

typedef struct field field;

/* A keyword of run(). `read` stores its value at `offset` in the job. */
struct field {
    const char *name;
    size_t offset;
    bool (*read)(gr_launch *launch, const field *which, PyObject *value, void *place);
    const gr_words *words; /* of an enumeration */
    PyObject *keyword;
};

static PyObject *hold(gr_launch *launch, PyObject *tensor)
{
    if (tensor)
        launch->held[launch->held_count++] = tensor;
    return tensor;
}

static bool share_device(gr_launch *launch, const char *name, PyObject *tensor)
{
    int device = 0;
    if (!gr_tensor_device(tensor, name, &device))
        return false;
    if (!launch->first) {
        launch->first = name;
        launch->device = device;
    }
    if (device == launch->device)
        return true;
    PyObject *its = PyObject_GetAttrString(tensor, "device");
    PyObject *ours = its ? PyObject_GetAttrString(launch->held[0], "device") : NULL;
    if (ours)
        gr_raise(GPUREDUCE_INVALID, "%s is on %S, but %s is on %S", name, its, launch->first, ours);
    Py_XDECREF(its);
    Py_XDECREF(ours);
    return false;
}

/* Gives `array` a type and a size, and returns the tensor that holds it. `value` is that tensor, or
 * for a plan, a tuple of it, its entries and its groups. */
static PyObject *outline(gr_launch *launch, const char *name, PyObject *value,
                         gpureduce_array *array)
{
    if (PyTuple_CheckExact(value)) {
        PyObject *tensor = NULL;
        unsigned long long entries = 0;
        unsigned long long groups = 0;
        bool is_plan = PyArg_ParseTuple(value, "OKK", &tensor, &entries, &groups) &&
                       gr_tensor_plan(tensor, entries, groups, array);
        return is_plan ? tensor : NULL;
    }
    PyObject *shape = gr_tensor_outline(value, name, array);
    if (!shape)
        return NULL;
    if (launch->shape)
        Py_DECREF(shape);
    else
        launch->shape = shape;
    return value;
}

static bool read_input(gr_launch *launch, const field *which, PyObject *value, void *place)
{
    gpureduce_array *array = place;
    PyObject *tensor = outline(launch, which->name, value, array);
    if (!tensor || !share_device(launch, which->name, tensor))
        return false;
    PyObject *dense = hold(launch, gr_tensor_dense(tensor, array->dtype));
    return dense && gr_tensor_address(dense, &array->data);
}

/* An output is a dense tensor that the caller has just made. */
static bool read_output(gr_launch *launch, const field *which, PyObject *value, void *place)
{
    gpureduce_array *array = place;
    PyObject *tensor = outline(launch, which->name, value, array);
    return tensor && gr_tensor_address(tensor, &array->data);
}

static bool read_out(gr_launch *launch, const field *which, PyObject *value, void *place)
{
    if (!PyLong_CheckExact(value))
        return read_output(launch, which, value, place);
    launch->makes_out = true;
    launch->job.out.rows = PyLong_AsUnsignedLongLong(value);
    return !PyErr_Occurred();
}

/* Takes a list with a tensor, a stride and a leading zero for each output. */
static bool read_outputs(gr_launch *launch, const field *which, PyObject *value, void *place)
{
    gpureduce_offsets_output *outputs = place;
    Py_ssize_t count = PyList_Size(value);
    if (count > GPUREDUCE_MAX_OUTPUTS)
        gr_raise(GPUREDUCE_INVALID, "there are %zd outputs, but a job has at most %d", count,
                 GPUREDUCE_MAX_OUTPUTS);
    for (Py_ssize_t k = 0; k < count && !PyErr_Occurred(); k++) {
        PyObject *tensor = NULL;
        if (PyArg_ParseTuple(PyList_GetItem(value, k), "O|KI", &tensor, &outputs[k].stride,
                             &outputs[k].leading_zero))
            read_output(launch, which, tensor, &outputs[k].array);
    }
    return !PyErr_Occurred();
}

static bool read_word(gr_launch *Py_UNUSED(launch), const field *which, PyObject *value,
                      void *place)
{
    Py_ssize_t length = 0;
    const char *word = PyUnicode_AsUTF8AndSize(value, &length);
    int number = word ? gr_word_find(which->words, word, (size_t)length) : -1;
    if (word && number < 0)
        gr_raise(GPUREDUCE_INVALID, "%s is %R, which does not exist", which->name, value);
    *(uint32_t *)place = (uint32_t)number;
    return number >= 0;
}

static bool read_u64(gr_launch *Py_UNUSED(launch), const field *Py_UNUSED(which), PyObject *value,
                     void *place)
{
    *(uint64_t *)place = PyLong_AsUnsignedLongLong(value);
    return !PyErr_Occurred();
}

static bool read_u32(gr_launch *launch, const field *which, PyObject *value, void *place)
{
    uint64_t number = 0;
    if (read_u64(launch, which, value, &number) && number > UINT32_MAX)
        gr_raise(GPUREDUCE_INVALID, "%s is %S, but it must be below 2^32", which->name, value);
    *(uint32_t *)place = (uint32_t)number;
    return !PyErr_Occurred();
}

static bool read_double(gr_launch *Py_UNUSED(launch), const field *Py_UNUSED(which),
                        PyObject *value, void *place)
{
    *(double *)place = PyFloat_AsDouble(value);
    return !PyErr_Occurred();
}

#define FIELD(member, ...)                                                                         \
    {                                                                                              \
        .name = #member, .offset = offsetof(gpureduce_job, member), .read = __VA_ARGS__            \
    }

static const field operation = FIELD(operation, read_word, .words = &gr_operation_words);

static field fields[] = {
    FIELD(x, read_input),
    FIELD(index, read_input),
    FIELD(gather, read_input),
    FIELD(weights, read_input),
    FIELD(offsets, read_input),
    FIELD(lengths, read_input),
    FIELD(y, read_input),
    FIELD(out, read_out),
    FIELD(positions, read_output),
    FIELD(outputs, read_outputs),
    FIELD(op, read_word, .words = &gr_operator_words),
    FIELD(per, read_word, .words = &gr_per_words),
    FIELD(flags, read_u32),
    FIELD(ddof, read_u32),
    FIELD(k, read_u32),
    FIELD(groups, read_u64),
    FIELD(align, read_u64),
    FIELD(pad_to, read_u64),
    FIELD(heads, read_u64),
    FIELD(fill, read_double),
};

enum { FIELD_COUNT = sizeof fields / sizeof *fields };

bool gr_launch_setup(void)
{
    for (field *each = fields; each < fields + FIELD_COUNT; each++) {
        each->keyword = PyUnicode_InternFromString(each->name);
        if (!each->keyword)
            return false;
    }
    return true;
}

/* A keyword that is written out in Python's source is interned, and so is found by its address. */
static const field *field_named(PyObject *keyword)
{
    for (const field *each = fields; each < fields + FIELD_COUNT; each++)
        if (each->keyword == keyword)
            return each;
    for (const field *each = fields; each < fields + FIELD_COUNT; each++)
        if (PyUnicode_Compare(each->keyword, keyword) == 0)
            return each;
    PyErr_Format(PyExc_TypeError, "a job has no field %R", keyword);
    return NULL;
}

static bool read_field(gr_launch *launch, const field *which, PyObject *value)
{
    return value == Py_None ||
           which->read(launch, which, value, (char *)&launch->job + which->offset);
}

bool gr_launch_begin(gr_launch *launch, PyObject *const *arguments, Py_ssize_t positional,
                     PyObject *keywords)
{
    *launch = (gr_launch){.job.size = sizeof launch->job};
    Py_ssize_t count = keywords ? PyTuple_Size(keywords) : 0;
    bool read = positional == 1 && read_field(launch, &operation, arguments[0]);
    for (Py_ssize_t i = 0; read && i < count; i++) {
        const field *which = field_named(PyTuple_GetItem(keywords, i));
        read = which && read_field(launch, which, arguments[1 + i]);
    }
    if (!launch->first && !PyErr_Occurred())
        PyErr_SetString(PyExc_TypeError, "run() takes an operation, and an input by keyword");
    return read && launch->first;
}

void gr_launch_end(gr_launch *launch)
{
    Py_XDECREF(launch->shape);
    while (launch->held_count)
        Py_DECREF(launch->held[--launch->held_count]);
}

/* The job has not been checked yet. If it is refused, the tensor is dropped again. */
bool gr_launch_make_out(gr_launch *launch)
{
    gpureduce_job *job = &launch->job;
    gr_error error;
    if (!launch->makes_out)
        return true;
    job->out = gr_job_result(job, job->out.rows);
    if (gr_array_check(&job->out, "out", &error) != GPUREDUCE_OK)
        return gr_raise(error.status, "%s", error.message);
    launch->result = gr_tensor_new_rows(launch->device, launch->shape, &job->out);
    return launch->result != NULL;
}

bool gr_launch_scratch(gr_launch *launch, uint64_t bytes, void **address)
{
    *address = NULL;
    return !bytes || hold(launch, gr_tensor_new_scratch(launch->device, bytes, address));
}

bool gr_raise_fault(const gpureduce_fault *fault)
{
    gr_error error;
    gr_outcome outcome = {.status = gr_fail_fault(&error, fault), .fault = *fault};
    snprintf(outcome.message, sizeof outcome.message, "%s", error.message);
    return gr_outcome_raise(&outcome);
}
