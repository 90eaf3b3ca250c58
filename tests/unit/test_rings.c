/* The rings: order, room, a peer that lies, and that no wake-up is lost. */
#include "proto/transport/memfd.h"
#include "proto/transport/ring.h"
#include "proto/wire/message.h"
#include "tests/support/random.h"
#include "tests/support/unit.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

enum { FIRST_CELL = 256, CELL_BYTES = 60, STREAM_FRAMES = 20000 };

static _Alignas(64) uint32_t memory[GR_RINGS_BYTES / 4];
static gr_rings near, far;
static char sent[GR_FRAME_MAX], got[GR_FRAME_MAX];

static void reset(void)
{
    memset(memory, 0, sizeof memory);
    gr_rings_init(&near, memory, GR_CLIENT_SIDE);
    gr_rings_init(&far, memory, GR_DAEMON_SIDE);
}

/* Mostly short, sometimes as long as a frame may be. */
static size_t draw_frame(gr_random *random, char *frame)
{
    size_t size = 1 + gr_random_below(random, gr_random_one_in(random, 50) ? GR_FRAME_MAX : 200);
    uint64_t first = gr_random_next(random);
    for (size_t i = 0; i < size; i++)
        frame[i] = (char)(first + i * 31);
    return size;
}

static void pass(gr_rings *from, gr_rings *to, size_t size)
{
    assert_true(gr_rings_write(from, sent, size));
    assert_int_equal(gr_rings_read(from, got), 0);
    assert_int_equal(gr_rings_read(to, got), size);
    assert_memory_equal(got, sent, size);
    assert_int_equal(gr_rings_read(to, got), 0);
}

TEST(frames_arrive_whole_over_many_laps)
{
    gr_random random = {1};
    reset();
    /* Two laps short of where positions wrap. */
    near.written = near.peer_read = far.read = -2U * GR_RING_CELLS;
    for (int i = 0; i < 5000; i++) {
        size_t size = draw_frame(&random, sent);
        pass(&near, &far, size);
        pass(&far, &near, size);
    }
    pass(&near, &far, GR_FRAME_MAX);
}

TEST(a_full_ring_refuses_until_it_is_read)
{
    reset();
    for (int i = 0; i < GR_RING_CELLS; i++)
        assert_true(gr_rings_write(&near, sent, CELL_BYTES));
    assert_false(gr_rings_write(&near, sent, CELL_BYTES + 1));
    assert_int_equal(gr_rings_read(&far, got), CELL_BYTES);
    assert_true(gr_rings_sleep(&near, GR_WANT_ROOM)); /* one cell is not room for two */
    assert_int_equal(gr_rings_read(&far, got), CELL_BYTES);
    assert_true(gr_rings_should_wake(&far));
    assert_false(gr_rings_sleep(&near, GR_WANT_ROOM));
    assert_true(gr_rings_write(&near, sent, CELL_BYTES + 1));
}

TEST(a_sleeper_is_woken_once_and_only_for_what_it_wants)
{
    reset();
    assert_true(gr_rings_write(&far, sent, 1));
    assert_false(gr_rings_should_wake(&far));
    assert_true(gr_rings_sleep(&far, GR_WANT_FRAME));
    assert_int_equal(gr_rings_read(&near, got), 1);
    assert_false(gr_rings_should_wake(&near));
    for (int i = 0; i < 2; i++) {
        assert_true(gr_rings_write(&near, sent, 1));
        assert_int_equal(gr_rings_should_wake(&near), i == 0);
    }
    assert_false(gr_rings_sleep(&far, GR_WANT_FRAME));
}

TEST(a_false_size_breaks_the_ring)
{
    reset();
    memory[FIRST_CELL / 4] = GR_FRAME_MAX + 1;
    assert_int_equal(gr_rings_read(&far, got), GR_RING_BROKEN);
}

TEST(noise_never_leads_outside_the_ring)
{
    gr_random random = {2};
    reset();
    for (int round = 0; round < 50; round++) {
        for (size_t i = 0; i < COUNT(memory); i++)
            memory[i] = (uint32_t)gr_random_next(&random) & (round % 2 ? 0x13fffU : ~0U);
        for (int i = 0; i < 50; i++) {
            assert_in_range(gr_rings_read(&far, got) + 1, 0, GR_FRAME_MAX + 1);
            gr_rings_write(&far, sent, draw_frame(&random, sent));
        }
    }
}

/* Semaphores stand for the socket. Neither side spins, so a lost wake-up hangs the test. */
static sem_t bells[2];

static void ring_or_rest(gr_rings *rings, int side, bool stuck, uint32_t wants)
{
    if (gr_rings_should_wake(rings))
        sem_post(&bells[!side]);
    if (stuck && gr_rings_sleep(rings, wants)) {
        sem_wait(&bells[side]);
        gr_rings_awake(rings);
    }
}

static void *produce(void *unused)
{
    gr_random random = {3};
    for (int i = 0; i < STREAM_FRAMES; i++) {
        size_t size = draw_frame(&random, sent);
        for (bool done = false; !done;) {
            done = gr_rings_write(&near, sent, size);
            ring_or_rest(&near, 0, !done, GR_WANT_ROOM);
        }
    }
    return unused;
}

TEST(two_threads_lose_no_frame_and_no_wake_up)
{
    static char expected[GR_FRAME_MAX];
    gr_random random = {3};
    pthread_t producer;
    reset();
    assert_int_equal(sem_init(&bells[0], 0, 0) | sem_init(&bells[1], 0, 0), 0);
    assert_int_equal(pthread_create(&producer, NULL, produce, NULL), 0);
    for (int count = 0; count < STREAM_FRAMES;) {
        ssize_t size = gr_rings_read(&far, got);
        ring_or_rest(&far, 1, size == 0, GR_WANT_FRAME);
        if (size == 0)
            continue;
        assert_int_equal(size, draw_frame(&random, expected));
        assert_memory_equal(got, expected, (size_t)size);
        count++;
    }
    pthread_join(producer, NULL);
}

TEST(only_a_memfd_of_the_right_size_is_mapped)
{
    gr_error error;
    int fd = -1;
    assert_int_equal(gr_memfd_new("test", GR_RINGS_BYTES - 1, &fd, &error), GPUREDUCE_OK);
    assert_int_equal(gr_rings_map(&far, fd, GR_DAEMON_SIDE, &error), GPUREDUCE_INVALID);
    assert_contains(error.message, "66047 bytes");
    close(fd);

    assert_int_equal(gr_memfd_new("test", GR_RINGS_BYTES, &fd, &error), GPUREDUCE_OK);
    assert_int_equal(gr_rings_map(&far, fd, GR_DAEMON_SIDE, &error), GPUREDUCE_OK);
    assert_int_equal(gr_rings_map(&near, fd, GR_CLIENT_SIDE, &error), GPUREDUCE_OK);
    close(fd);
    pass(&near, &far, 100);
    gr_rings_unmap(&near);
    gr_rings_unmap(&far);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_arrive_whole_over_many_laps),
        cmocka_unit_test(a_full_ring_refuses_until_it_is_read),
        cmocka_unit_test(a_sleeper_is_woken_once_and_only_for_what_it_wants),
        cmocka_unit_test(a_false_size_breaks_the_ring),
        cmocka_unit_test(noise_never_leads_outside_the_ring),
        cmocka_unit_test(two_threads_lose_no_frame_and_no_wake_up),
        cmocka_unit_test(only_a_memfd_of_the_right_size_is_mapped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
