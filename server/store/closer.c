#include "server/store/closer.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* One descriptor that waits to be closed. */
typedef struct closing {
    gr_closer *closer;
    gr_work_item item;
    gr_charge charge;
    gr_rings rings;
    int fd;
    /* Only a descriptor that a client sent uses these. */
    gr_list link;
    pthread_t thread;
    atomic_bool closed;
} closing;

/* The signal only has to interrupt close(), so its handler does nothing. */
static void on_interrupt(int number)
{
    (void)number;
}

/* Closes `fd` while a timer signals this thread, which ends any interruptible wait in close().
 * The timer repeats, because its first signal may arrive before the wait has begun. */
static void close_interruptibly(int fd)
{
    enum { INTERRUPT_EVERY_NS = 200000 };
    const struct itimerspec often = {{0, INTERRUPT_EVERY_NS}, {0, INTERRUPT_EVERY_NS}};
    struct sigevent interrupt = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
    interrupt._sigev_un._tid = gettid(); /* older glibc has no public name for this member */
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    timer_t timer = NULL;
    bool timed = timer_create(CLOCK_MONOTONIC, &interrupt, &timer) == 0;
    if (timed)
        timer_settime(timer, 0, &often, NULL);
    close(fd);
    if (timed)
        timer_delete(timer);
}

/* If memory has run out, this closes `fd` at once and returns NULL. A descriptor must never wait to
 * be closed without counting against a quota. */
static closing *closing_new(gr_closer *closer, int fd, gr_account *account)
{
    closing *self = account ? malloc(sizeof *self) : NULL;
    if (!self) {
        close_interruptibly(fd);
        return NULL;
    }
    *self = (closing){.closer = closer, .fd = fd};
    gr_charge_force(&self->charge, account, GR_DESCRIPTORS, 1);
    return self;
}

static void closing_free(closing *self)
{
    gr_charge_refund(&self->charge);
    free(self);
}

static void close_now(gr_work_item *item)
{
    closing *self = GR_CONTAINER(item, closing, item);
    gr_rings_unmap(&self->rings);
    close_interruptibly(self->fd);
}

static closing *oldest_of(gr_closer *closer, uid_t uid)
{
    GR_LIST_EACH (at, &closer->received) {
        closing *candidate = GR_CONTAINER(at, closing, link);
        if (candidate->charge.account->uid == uid)
            return candidate;
    }
    return NULL;
}

static void start_closing(closing *self);

static void on_received_closed(gr_work_item *item)
{
    closing *self = GR_CONTAINER(item, closing, item);
    gr_list_remove(&self->link);
    closing *next = oldest_of(self->closer, self->charge.account->uid);
    if (next)
        start_closing(next);
    closing_free(self);
}

static void *run_thread(void *context)
{
    closing *self = context;
    close_now(&self->item);
    atomic_store(&self->closed, true);
    uv_async_send(&self->closer->thread_finished);
    return NULL;
}

/* If no thread can be started, the descriptor goes to the sockets' work queue instead. */
static void start_closing(closing *self)
{
    self->item = (gr_work_item){.work = close_now, .done = on_received_closed};
    if (pthread_create(&self->thread, NULL, run_thread, self) != 0)
        gr_work_queue_add(&self->closer->sockets, &self->item);
}

static void on_thread_finished(uv_async_t *thread_finished)
{
    GR_LIST_EACH (at, &GR_CONTAINER(thread_finished, gr_closer, thread_finished)->received) {
        closing *self = GR_CONTAINER(at, closing, link);
        if (atomic_load(&self->closed)) {
            pthread_join(self->thread, NULL);
            on_received_closed(&self->item);
        }
    }
}

void gr_closer_add_received(gr_closer *closer, int fd, gr_account *account)
{
    uid_t uid = account->uid;
    closing *self = closing_new(closer, fd, account);
    if (!self)
        return;
    if (!oldest_of(closer, uid))
        start_closing(self);
    gr_list_append(&closer->received, &self->link);
}

static void on_socket_closed(gr_work_item *item)
{
    closing *self = GR_CONTAINER(item, closing, item);
    self->closer->socket_count--;
    closing_free(self);
}

void gr_closer_add_socket(gr_closer *closer, int fd, gr_rings rings, gr_account *account)
{
    shutdown(fd, SHUT_RDWR);
    closing *self = closing_new(closer, fd, account);
    if (!self) {
        gr_rings_unmap(&rings);
        return;
    }
    self->rings = rings;
    self->item = (gr_work_item){.work = close_now, .done = on_socket_closed};
    closer->socket_count++;
    gr_work_queue_add(&closer->sockets, &self->item);
}

int gr_closer_init(gr_closer *closer, uv_loop_t *loop)
{
    *closer = (gr_closer){0};
    gr_list_init(&closer->received);
    gr_work_queue_init(&closer->sockets, loop);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
    return uv_async_init(loop, &closer->thread_finished, on_thread_finished);
}

void gr_closer_destroy(gr_closer *closer)
{
    if (uv_is_active((uv_handle_t *)&closer->thread_finished))
        uv_close((uv_handle_t *)&closer->thread_finished, NULL);
}
