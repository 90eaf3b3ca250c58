/* The rule for the socket's path, packets with descriptors, and what counts as a safe memfd. */
#include "proto/transport/memfd.h"
#include "proto/transport/socket.h"
#include "tests/support/descriptors.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static gr_error error;

static void expect_path(const char *given, const char *expected)
{
    struct sockaddr_un address;
    assert_int_equal(gr_socket_address(given, &address, &error), GPUREDUCE_OK);
    assert_string_equal(address.sun_path, expected);
}

TEST(the_path_follows_its_rule)
{
    char folder[] = "/tmp/gpureduce-test-XXXXXX";
    char path[200] = "";
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/gpureduce.sock", folder);
    setenv("XDG_RUNTIME_DIR", folder, 1);
    setenv("GPUREDUCE_SOCKET", "", 1);
    expect_path(NULL, GR_SYSTEM_SOCKET);
    close(creat(path, 0600));
    expect_path(NULL, path);
    setenv("GPUREDUCE_SOCKET", "variable", 1);
    expect_path(NULL, "variable");
    expect_path("given", "given");
    unlink(path);
    rmdir(folder);

    struct sockaddr_un address;
    memset(path, 'p', sizeof address.sun_path);
    assert_int_equal(gr_socket_address(path, &address, &error), GPUREDUCE_INVALID);
    assert_contains(error.message, "108 bytes");
    assert_int_equal(gr_socket_address("", &address, &error), GPUREDUCE_INVALID);
}

static void send_three_descriptors(int socket)
{
    int fds[3] = {socket, socket, socket};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fds)];
    } control = {.bytes = {0}};
    struct iovec part = {"x", 1};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    control.header.cmsg_len = CMSG_LEN(sizeof fds);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(control.bytes + CMSG_LEN(0), fds, sizeof fds);
    assert_int_equal(sendmsg(socket, &message, 0), 1);
}

TEST(packets_carry_one_descriptor_and_leak_none)
{
    long before = gr_count_descriptors(getpid());
    int ends[2];
    int fd = -1;
    char frame[8];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_int_equal(gr_packet_receive(ends[1], frame, sizeof frame, &fd), -EAGAIN);

    assert_int_equal(gr_packet_send(ends[0], BYTES("one"), ends[0]), 0);
    assert_int_equal(gr_packet_receive(ends[1], frame, sizeof frame, &fd), 3);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_false(gr_is_wake(frame, 3));
    close(fd);

    gr_wake_send(ends[0]);
    assert_int_equal(gr_packet_receive(ends[1], frame, sizeof frame, &fd), 8);
    assert_true(gr_is_wake(frame, 8));

    assert_int_equal(gr_packet_send(ends[0], BYTES("nine long"), ends[0]), 0);
    assert_int_equal(gr_packet_receive(ends[1], frame, sizeof frame, &fd), -EMSGSIZE);
    send_three_descriptors(ends[0]);
    assert_int_equal(gr_packet_receive(ends[1], frame, sizeof frame, &fd), -ETOOMANYREFS);
    assert_int_equal(fd, -1);

    close(ends[0]);
    assert_int_equal(gr_packet_receive(ends[1], frame, sizeof frame, &fd), 0);
    assert_int_equal(gr_packet_send(ends[1], BYTES("late"), -1), -EPIPE);
    close(ends[1]);
    assert_int_equal(gr_count_descriptors(getpid()), before);
}

TEST(a_new_memfd_is_sealed_and_has_its_pages)
{
    enum { SIZE = (5 << 20) + 1 };
    struct stat file;
    uint64_t bytes = 0;
    int fd = -1;
    assert_int_equal(gr_memfd_new("test", SIZE, &fd, &error), GPUREDUCE_OK);
    assert_int_equal(gr_memfd_check(fd, &bytes, &error), GPUREDUCE_OK);
    assert_int_equal(bytes, SIZE);
    assert_int_equal(fstat(fd, &file), 0);
    assert_true(file.st_blocks * 512 >= SIZE);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    close(fd);
    assert_int_equal(gr_memfd_new("test", UINT64_MAX, &fd, &error), GPUREDUCE_NO_MEMORY);
}

static void expect_unsafe(int fd, const char *message)
{
    uint64_t bytes = 0;
    assert_int_equal(gr_memfd_check(fd, &bytes, &error), GPUREDUCE_INVALID);
    assert_contains(error.message, message);
}

TEST(an_unsafe_descriptor_is_refused)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    expect_unsafe(ends[0], "not a memfd");
    int fd = memfd_create("test", MFD_ALLOW_SEALING);
    expect_unsafe(fd, "F_SEAL_SHRINK");
    assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_WRITE), 0);
    expect_unsafe(fd, "not writable");
    close(fd);
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_path_follows_its_rule),
        cmocka_unit_test(packets_carry_one_descriptor_and_leak_none),
        cmocka_unit_test(a_new_memfd_is_sealed_and_has_its_pages),
        cmocka_unit_test(an_unsafe_descriptor_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
