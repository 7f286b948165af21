/*
 * A dynamically linked program that sleeps under the kinds of frame that are hard to cross or name.
 *
 *     tenant MILLISECONDS
 *
 * It sleeps that long in a signal handler, inside the C library's qsort(), with a huge frame in
 * between, under a page of stack that is not in memory, and in code that it made itself. Then it
 * exits.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

static struct timespec pause_for;

FRAME static void tenant_sleep(void)
{
    nanosleep(&pause_for, NULL); /* NOLINT(bugprone-signal-handler): a bare system call */
}

FRAME static void tenant_handler(int number)
{
    (void)number;
    tenant_sleep();
}

FRAME static int tenant_compare(const void *left, const void *right)
{
    tenant_sleep();
    return left < right;
}

FRAME static void tenant_huge_frame(void)
{
    char beyond_the_copy[40000];

    __asm__ volatile("" : : "r"(beyond_the_copy) : "memory");
    tenant_sleep();
}

/* Unmapped, a page of shared memory keeps its contents, just as one that is swapped out. */
FRAME static void tenant_paged_out(void)
{
    char pages[3 * 4096];

    madvise(pages + 4096 + -(uintptr_t)pages % 4096, 4 * 4096, MADV_DONTNEED);
    tenant_sleep();
}

static void on_shared_stack(void (*function)(void))
{
    ucontext_t here, there;

    getcontext(&there);
    there.uc_link = &here;
    there.uc_stack.ss_size = 1 << 16;
    there.uc_stack.ss_sp =
        mmap(NULL, 1 << 17, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    makecontext(&there, function, 0);
    swapcontext(&here, &there);
}

/* What a C++ compiler would call shop::Cart<int>::checkout(). */
void mangled(void) __asm__("_ZN4shop4CartIiE8checkoutEv");
FRAME void mangled(void)
{
    tenant_sleep();
}

/* It sets up a frame pointer and calls its argument, as a JIT's code would. */
FRAME static void tenant_jit(void)
{
#ifdef __x86_64__
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[40];

    memcpy(memory, code, sizeof(code));
    mprotect(memory, 4096, PROT_READ | PROT_EXEC);
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "w");

    if (!map)
        exit(1);
    fprintf(map, "%lx %zx Lshop/Cart;::<b>total\033[2J\n", (unsigned long)memory, sizeof(code));
    fclose(map);
    ((void (*)(void (*)(void)))memory)(tenant_sleep);
    unlink(path);
}

int main(int argc, char **argv)
{
    int pair[] = {2, 1};

    pause_for.tv_nsec = argc > 1 ? strtol(argv[1], NULL, 10) * 1000000 : 0;
    signal(SIGUSR1, tenant_handler);
    raise(SIGUSR1);
    qsort(pair, 2, sizeof(*pair), tenant_compare);
    tenant_huge_frame();
    on_shared_stack(tenant_paged_out);
    mangled();
    tenant_jit();
    return 0;
}
