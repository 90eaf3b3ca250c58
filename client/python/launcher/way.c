#include "client/python/launcher/way.h"

static PyObject *tensor_type, *parameter_type, *is_grad_enabled;
static PyObject *observers, *forward_ad;
static PyObject *requires_grad_name, *level_name;

bool gr_way_setup(PyObject *torch, PyObject *hooks)
{
    PyObject *nn = PyObject_GetAttrString(torch, "nn");
    parameter_type = nn ? PyObject_GetAttrString(nn, "Parameter") : NULL;
    Py_XDECREF(nn);
    return parameter_type && (tensor_type = PyObject_GetAttrString(torch, "Tensor")) &&
           (is_grad_enabled = PyObject_GetAttrString(torch, "is_grad_enabled")) &&
           (observers = PyObject_GetAttrString(hooks, "observers")) &&
           (forward_ad = PyObject_GetAttrString(hooks, "forward_ad")) &&
           (requires_grad_name = PyUnicode_InternFromString("requires_grad")) &&
           (level_name = PyUnicode_InternFromString("_current_level"));
}

/* Takes over the reference to `answer`. Returns `way` if that is true, and otherwise the direct
 * one.
 */
static gr_way way_if(PyObject *answer, gr_way way)
{
    int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return truth < 0 ? GR_WAY_FAILED : truth ? way : GR_WAY_DIRECT;
}

/* The way that the thread's state demands of every call. */
static gr_way way_of_state(void)
{
    for (Py_ssize_t i = PyTuple_Size(observers); i-- > 0;) {
        gr_way way = way_if(PyObject_CallNoArgs(PyTuple_GetItem(observers, i)), GR_WAY_DISPATCHED);
        if (way != GR_WAY_DIRECT)
            return way;
    }
    PyObject *level = PyObject_GetAttr(forward_ad, level_name);
    if (!level)
        return GR_WAY_FAILED;
    bool has_dual_tensors = PyLong_AsLong(level) >= 0;
    Py_DECREF(level);
    return has_dual_tensors ? GR_WAY_DISPATCHED : GR_WAY_DIRECT;
}

gr_way gr_way_of(PyObject *const *arguments, Py_ssize_t count)
{
    gr_way way = way_of_state();
    for (Py_ssize_t i = 0; i < count && (way == GR_WAY_DIRECT || way == GR_WAY_RECORDED); i++) {
        PyObject *type = (PyObject *)Py_TYPE(arguments[i]);
        bool is_plain = type == tensor_type || type == parameter_type;
        if (is_plain && way == GR_WAY_DIRECT)
            way = way_if(PyObject_GetAttr(arguments[i], requires_grad_name), GR_WAY_RECORDED);
        else if (!is_plain && PyObject_TypeCheck(arguments[i], (PyTypeObject *)tensor_type))
            way = GR_WAY_DISPATCHED;
    }
    return way == GR_WAY_RECORDED ? way_if(PyObject_CallNoArgs(is_grad_enabled), way) : way;
}
