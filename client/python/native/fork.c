#include "client/python/native/fork.h"

#include "client/python/native/request.h"

/* Held from before a fork until after it, so that two threads that fork take turns. */
static gr_lock fork_lock = {.waiters = TAILQ_HEAD_INITIALIZER(fork_lock.waiters)};

static PyObject *before_fork(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    while (!gr_lock_is_mine(&fork_lock))
        gr_lock_wait(&fork_lock);
    /* The list may change during a wait, so each connection is sought from its start. */
    for (gr_connection *each = LIST_FIRST(&gr_connections); each;) {
        if (each->held_for_fork) {
            each = LIST_NEXT(each, siblings);
            continue;
        }
        Py_INCREF(each);
        int taken = 0;
        while (!taken)
            taken = gr_connection_wait_for_lock(each);
        /* A signal handler is forking inside this thread's own call, which keeps the lock. */
        if (taken < 0) {
            Py_DECREF(each);
            each = LIST_NEXT(each, siblings);
            continue;
        }
        each->held_for_fork = true;
        each = LIST_FIRST(&gr_connections);
    }
    return Py_NewRef(Py_None);
}

static PyObject *after_fork(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    for (gr_connection *each = LIST_FIRST(&gr_connections), *next; each; each = next) {
        next = LIST_NEXT(each, siblings);
        if (each->held_for_fork) {
            each->held_for_fork = false;
            gr_connection_unlock(each);
            Py_DECREF(each);
        }
    }
    gr_lock_release(&fork_lock);
    return Py_NewRef(Py_None);
}

/* A thread can make a connection after before_fork() has run. If it was using that at the fork, the
 * child has the client in an unknown state, which is not even safe to free. */
static void close_if_orphaned(gr_connection *connection)
{
    if (!connection->lock.held || gr_lock_is_mine(&connection->lock))
        return;
    connection->client = NULL;
    connection->request = NULL;
    connection->closed = true;
    gr_connection_unlock(connection);
}

static PyObject *after_fork_in_child(PyObject *module, PyObject *unused)
{
    gr_lock_init(&fork_lock);
    for (gr_connection *each = LIST_FIRST(&gr_connections); each;
         each = LIST_NEXT(each, siblings)) {
        gr_lock_init(&each->lock);
        close_if_orphaned(each);
    }
    return after_fork(module, unused);
}

PyMethodDef gr_fork_functions[] = {{"before_fork", before_fork, METH_NOARGS, NULL},
                                   {"after_fork_in_parent", after_fork, METH_NOARGS, NULL},
                                   {"after_fork_in_child", after_fork_in_child, METH_NOARGS, NULL},
                                   {0}};
