/*
 * Plants wakeups of one kind, and prints its threads' ids as JSON.
 *
 *     wakers KIND ROUNDS CPU_OF_A CPU_OF_B alone|spinner|talker [FILE | ADDRESS NETNS]
 *
 * pipe, futex, unix, tcp   threads A and B wake each other in turn. For tcp, B listens on ADDRESS
 *                          or on loopback, and A connects from NETNS or from here
 * timer                    A sets a timer that wakes B, and B answers through a pipe
 * timeout                  B's receive times out, which the timer softirq tells it
 * disk                     B reads FILE past the page cache
 *
 * A spinner keeps each of the two CPUs busy. A talker also sends itself packets on loopback.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_SECONDS 60
#define BLOCK 4096

struct player {
    int tid;
    int receive_fd, send_fd;
    atomic_int turn;
    pthread_t thread;
};

static struct player a, b, bystanders[2];
static const char *kind;
static long rounds;
static bool bystanders_talk;
static atomic_bool is_over;

static long must(long result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

#define MUST(call) must(call, #call)

static bool is(const char *name)
{
    return strcmp(kind, name) == 0;
}

static void spin(long ns)
{
    struct timespec start, now;

    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < ns);
}

static void wake(struct player *self, struct player *other)
{
    if (is("futex")) {
        other->turn = 1;
        MUST(syscall(SYS_futex, &other->turn, FUTEX_WAKE_PRIVATE, 1));
    } else if (is("timer") && self == &a) {
        MUST(timerfd_settime(b.receive_fd, 0, &(struct itimerspec){.it_value.tv_nsec = 300000},
                             NULL));
    } else {
        MUST(write(self->send_fd, ".", 1));
    }
}

static void await(struct player *self)
{
    char bytes[8];

    if (!is("futex"))
        MUST(read(self->receive_fd, bytes, sizeof(bytes)));
    else
        while (!atomic_exchange(&self->turn, 0))
            syscall(SYS_futex, &self->turn, FUTEX_WAIT_PRIVATE, 0, NULL);
}

/* Every other round gives the peer time to fall asleep, and the rest race with it. */
static void *take_turns(void *argument)
{
    struct player *self = argument, *other = self == &a ? &b : &a;

    self->tid = gettid();
    for (long round = 0; round < rounds; round++) {
        if (self == &b)
            await(self);
        if (round % 2 && self == &a)
            usleep(500); /* on a shared CPU, B cannot fall asleep while A spins */
        else if (round % 2)
            spin(100000);
        wake(self, other);
        if (self == &a)
            await(self);
    }
    return NULL;
}

static void *wait_alone(void *argument)
{
    static _Alignas(BLOCK) char block[BLOCK];
    struct player *self = argument;

    self->tid = gettid();
    for (long round = 0; round < rounds; round++)
        if (is("disk"))
            MUST(pread(self->receive_fd, block, BLOCK, 0));
        else
            recv(self->receive_fd, block, 1, 0);
    return NULL;
}

static int bound_socket(int type, const char *address, struct sockaddr_in *bound)
{
    int fd = (int)MUST(socket(AF_INET, type, 0));

    *bound = (struct sockaddr_in){AF_INET, .sin_addr.s_addr = inet_addr(address)};
    MUST(bind(fd, (struct sockaddr *)bound, sizeof(*bound)));
    MUST(getsockname(fd, (struct sockaddr *)bound, &(socklen_t){sizeof(*bound)}));
    return fd;
}

static void *stand_by(void *argument)
{
    struct player *self = argument;
    struct sockaddr_in own;
    int fd = bound_socket(SOCK_DGRAM, "127.0.0.1", &own);
    char byte = 0;

    self->tid = gettid();
    MUST(setpriority(PRIO_PROCESS, (id_t)self->tid, 19));
    while (!is_over) {
        spin(5000);
        if (bystanders_talk) {
            MUST(sendto(fd, &byte, 1, 0, (struct sockaddr *)&own, sizeof(own)));
            recv(fd, &byte, 1, MSG_DONTWAIT);
        }
    }
    return NULL;
}

static void connect_by_tcp(const char *address, const char *netns)
{
    struct sockaddr_in bound;
    int listener = bound_socket(SOCK_STREAM, address, &bound);

    MUST(listen(listener, 1));
    if (netns)
        MUST(setns((int)MUST(open(netns, O_RDONLY)), CLONE_NEWNET));
    a.send_fd = a.receive_fd = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(connect(a.send_fd, (struct sockaddr *)&bound, sizeof(bound)));
    b.send_fd = b.receive_fd = (int)MUST(accept(listener, NULL, NULL));
    MUST(setsockopt(a.send_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    MUST(setsockopt(b.send_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
}

static void pipe_between(struct player *from, struct player *to)
{
    int ends[2];

    MUST(pipe(ends));
    to->receive_fd = ends[0];
    from->send_fd = ends[1];
}

static void open_channels(char **words)
{
    int ends[2];

    if (is("pipe")) {
        pipe_between(&a, &b);
        pipe_between(&b, &a);
    } else if (is("unix") || is("timeout")) {
        MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        a.send_fd = a.receive_fd = ends[0];
        b.send_fd = b.receive_fd = ends[1];
        if (is("timeout"))
            MUST(setsockopt(ends[1], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 1000},
                            sizeof(struct timeval)));
    } else if (is("tcp")) {
        connect_by_tcp(words[0] ? words[0] : "127.0.0.1", words[0] ? words[1] : NULL);
    } else if (is("timer")) {
        b.receive_fd = (int)MUST(timerfd_create(CLOCK_MONOTONIC, 0));
        pipe_between(&b, &a);
    } else if (is("disk") && words[0]) {
        b.receive_fd = (int)MUST(open(words[0], O_RDONLY | O_DIRECT));
    } else if (!is("futex")) {
        fprintf(stderr, "wakers: cannot plant %s\n", kind);
        exit(2);
    }
}

/* A thread inherits its CPU, so no migration wakes it. */
static void start(struct player *player, int cpu, void *(*run)(void *))
{
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    MUST(sched_setaffinity(0, sizeof(only), &only));
    MUST(-pthread_create(&player->thread, NULL, run, player));
}

int main(int argc, char **argv)
{
    if (argc < 6) {
        fputs("usage: wakers KIND ROUNDS CPU CPU alone|spinner|talker [WORD...]\n", stderr);
        return 2;
    }
    const int cpus[] = {(int)strtol(argv[3], NULL, 10), (int)strtol(argv[4], NULL, 10)};
    int bystander_count = strcmp(argv[5], "alone") ? 1 + (cpus[0] != cpus[1]) : 0;

    alarm(LONGEST_SECONDS);
    kind = argv[1];
    rounds = strtol(argv[2], NULL, 10);
    bystanders_talk = strcmp(argv[5], "talker") == 0;
    open_channels(argv + 6);
    for (int i = 0; i < bystander_count; i++)
        start(&bystanders[i], cpus[i], stand_by);

    bool is_alone = is("disk") || is("timeout");
    start(&b, cpus[1], is_alone ? wait_alone : take_turns);
    if (!is_alone) {
        start(&a, cpus[0], take_turns);
        pthread_join(a.thread, NULL);
    }
    pthread_join(b.thread, NULL);
    is_over = true;
    for (int i = 0; i < bystander_count; i++)
        pthread_join(bystanders[i].thread, NULL);
    printf("{\"main\":%d,\"a\":%d,\"b\":%d,\"bystanders\":[%d,%d]}\n", getpid(), a.tid, b.tid,
           bystanders[0].tid, bystanders[1].tid);
    return 0;
}
