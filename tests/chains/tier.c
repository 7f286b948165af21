/*
 * One tier of a planted chain: tier [-s LINK] [-a LINK]... [-w US] [-p US] [-t THREADS] [-e]
 *
 * For each request it pauses for -p, works for -w of CPU time and asks each -a in turn. With -s it
 * serves those requests, with -t through a pool; without, it makes them up. -e asks all at once,
 * from an event loop. It ends after a minute.
 *
 * A LINK is tcp:IP:PORT, unix:PATH, pipe:PATH, futex:PATH, sem:PATH or flock:PATH. To serve a flock
 * is to work while holding it, and to ask is to take it for a moment.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define MOST 16
#define MUST(call) must(call, #call)

enum link_kind {
    LINK_TCP,
    LINK_UNIX,
    LINK_PIPE,
    LINK_FUTEX,
    LINK_SEM,
    LINK_FLOCK
};
enum link_way {
    REQUEST,
    REPLY
};

struct tier_link {
    enum link_kind kind;
    int fds[2]; /* by way; for LINK_SEM, the set */
    sem_t *semaphores;
};

static char *asked[MOST];
static int asked_count;
static long work_us, pause_us;

static int must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return (int)result;
}

static int open_socket(enum link_kind kind, const char *where, bool serves)
{
    struct sockaddr_in ip = {AF_INET, .sin_port = htons((uint16_t)atoi(strchrnul(where, ':') + 1))};
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    struct sockaddr *address = kind == LINK_TCP ? (void *)&ip : (void *)&path;
    socklen_t size = kind == LINK_TCP ? sizeof(ip) : sizeof(path);
    int fd = MUST(socket(address->sa_family, SOCK_STREAM, 0));

    snprintf(path.sun_path, sizeof(path.sun_path), "%.*s", (int)strcspn(where, ":"), where);
    inet_aton(path.sun_path, &ip.sin_addr);
    if (serves) {
        /* A server that is started again finds its port in TIME_WAIT. */
        MUST(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
        MUST(bind(fd, address, size));
        MUST(listen(fd, MOST));
    }
    while (!serves && connect(fd, address, size))
        usleep(20000);
    return fd;
}

static struct tier_link open_link(const char *name, bool serves)
{
    static const char *const kinds[] = {"tcp:", "unix:", "pipe:", "futex:", "sem:", "flock:"};
    struct tier_link link = {0};
    char path[128];

    while (strncmp(name, kinds[link.kind], strlen(kinds[link.kind])) != 0)
        if (link.kind++ == LINK_FLOCK)
            errx(2, "no such link: %s", name);
    name += strlen(kinds[link.kind]);
    if (link.kind <= LINK_UNIX) {
        link.fds[REQUEST] = link.fds[REPLY] = open_socket(link.kind, name, serves);
        return link;
    }
    for (int way = REQUEST; way <= REPLY; way++) {
        snprintf(path, sizeof(path), "%s.%d", name, way);
        if (link.kind == LINK_PIPE)
            mkfifo(path, 0600); /* unless the other end was first */
        link.fds[way] = MUST(open(path, O_RDWR | O_CREAT, 0600));
    }
    if (link.kind == LINK_SEM)
        link.fds[REQUEST] = MUST(semget(ftok(path, 1), 2, IPC_CREAT | 0600));
    if (link.kind == LINK_FUTEX) { /* musl's shared semaphore starts as all zeroes */
        MUST(ftruncate(link.fds[0], 2 * sizeof(sem_t)));
        link.semaphores =
            mmap(NULL, 2 * sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, link.fds[0], 0);
    }
    return link;
}

static void send_one(const struct tier_link *link, enum link_way way)
{
    if (link->kind == LINK_FUTEX)
        MUST(sem_post(&link->semaphores[way]));
    else if (link->kind == LINK_SEM)
        MUST(semop(link->fds[REQUEST], &(struct sembuf){way, 1, 0}, 1));
    else if (link->kind == LINK_FLOCK)
        MUST(flock(link->fds[0], way == REQUEST ? LOCK_EX : LOCK_UN));
    else
        MUST(write(link->fds[way], "", 1));
}

static void await_one(const struct tier_link *link, enum link_way way)
{
    char byte;

    if (link->kind == LINK_FUTEX)
        MUST(sem_wait(&link->semaphores[way]));
    else if (link->kind == LINK_SEM)
        MUST(semop(link->fds[REQUEST], &(struct sembuf){way, -1, 0}, 1));
    else if (link->kind == LINK_FLOCK)
        send_one(link, way);
    else if (read(link->fds[way], &byte, 1) != 1)
        exit(0);
}

static long used_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void work(void)
{
    for (long end = work_us ? used_us() + work_us : 0; end && used_us() < end;)
        continue;
}

/* `client` is NULL for a request that was made up. */
static void handle(const struct tier_link *client)
{
    static _Thread_local struct tier_link peers[MOST];
    static _Thread_local int opened;
    bool is_lock = client && client->kind == LINK_FLOCK;

    for (; opened < asked_count; opened++)
        peers[opened] = open_link(asked[opened], false);
    if (is_lock)
        await_one(client, REQUEST);
    else if (pause_us)
        usleep(pause_us);
    work();
    for (int i = 0; i < asked_count; i++) {
        send_one(&peers[i], REQUEST);
        await_one(&peers[i], REPLY);
    }
    if (client)
        send_one(client, REPLY);
    if (is_lock)
        usleep(pause_us);
}

static _Noreturn void *make_requests(void *unused)
{
    for ((void)unused;;)
        handle(NULL);
}

static struct tier_link jobs[MOST];
static _Atomic unsigned jobs_taken;
static sem_t jobs_waiting;

static _Noreturn void *take_jobs(void *unused)
{
    for ((void)unused;;) {
        MUST(sem_wait(&jobs_waiting));
        struct tier_link client = jobs[jobs_taken++ % MOST];

        handle(&client);
    }
}

static _Noreturn void serve_sockets(struct tier_link listener, bool has_pool)
{
    struct pollfd fds[MOST] = {{listener.fds[0], POLLIN, 0}};

    for (unsigned count = 1, given = 0;;) {
        MUST(poll(fds, count, -1));
        for (unsigned i = 1; i < count; i++) {
            struct tier_link client = {listener.kind, {fds[i].fd, fds[i].fd}, NULL};

            if (!fds[i].revents)
                continue;
            await_one(&client, REQUEST);
            jobs[given++ % MOST] = client;
            if (has_pool)
                MUST(sem_post(&jobs_waiting));
            else
                handle(&client);
        }
        if (fds[0].revents && count < MOST)
            fds[count++] = (struct pollfd){MUST(accept(fds[0].fd, NULL, NULL)), POLLIN, 0};
    }
}

static _Noreturn void ask_all_at_once(void)
{
    struct tier_link peers[MOST];
    struct pollfd fds[MOST];

    for (int i = 0; i < asked_count; i++) {
        peers[i] = open_link(asked[i], false);
        fds[i] = (struct pollfd){peers[i].fds[REPLY], POLLIN, 0};
        send_one(&peers[i], REQUEST);
    }
    for (;;) {
        MUST(poll(fds, asked_count, -1));
        for (int i = 0; i < asked_count; i++) {
            if (fds[i].revents) {
                await_one(&peers[i], REPLY);
                send_one(&peers[i], REQUEST);
            }
        }
    }
}

int main(int argc, char **argv)
{
    const char *served = NULL;
    bool is_event_loop = false;
    int threads = 0;

    for (int option; (option = getopt(argc, argv, "s:a:w:p:t:e")) != -1;) {
        if (option == '?' || asked_count == MOST)
            errx(2, "see the top of tier.c");
        if (option == 'a')
            asked[asked_count++] = optarg;
        served = option == 's' ? optarg : served;
        work_us = option == 'w' ? atol(optarg) : work_us;
        pause_us = option == 'p' ? atol(optarg) : pause_us;
        threads = option == 't' ? atoi(optarg) : threads;
        is_event_loop |= option == 'e';
    }
    alarm(60);
    if (is_event_loop)
        ask_all_at_once();
    for (int i = served ? 0 : 1; i < threads; i++)
        if (pthread_create(&(pthread_t){0}, NULL, served ? take_jobs : make_requests, NULL))
            errx(1, "cannot start a thread");
    if (!served)
        make_requests(NULL);

    struct tier_link client = open_link(served, true);
    if (client.kind <= LINK_UNIX)
        serve_sockets(client, threads);
    for (;;) {
        if (client.kind != LINK_FLOCK)
            await_one(&client, REQUEST);
        handle(&client);
    }
}
