/* large_frames phases|mixed|brief|private|switched: works in and below frames that no stack copy
 * can hold. */
#include <string.h>
#include <sys/prctl.h>

#include "spin.h"

#define FRAME __attribute__((noinline)) static

static volatile int sink;

FRAME void spin(double seconds){SPIN(seconds)}

/* The kernel stops copying at the first page that was never touched. */
FRAME void huge(double seconds) {
    volatile char bytes[200000];
    bytes[0] = 1;
    spin(seconds);
    sink = (unsigned char)bytes[0];
}

FRAME void first(double seconds) {
    huge(seconds);
    sink = 1;
}

FRAME void second(double seconds) {
    void (*volatile pointer)(double) = huge;
    pointer(seconds);
    sink = 2;
}

/* Its return address lies where that of `huge` does, but it never calls that. */
FRAME void unrelated(double seconds) {
    spin(seconds);
    sink = 3;
}

/* The frame of either fits into 16 KiB, but not both. */
FRAME void inner(double seconds) {
    volatile char bytes[10000] = {0};
    spin(seconds);
    sink = (unsigned char)bytes[sink];
}

FRAME void outer(double seconds) {
    volatile char bytes[10000] = {0};
    spin(seconds);
    inner(seconds);
    sink = (unsigned char)bytes[sink];
}

/* Reading the thread's clock would take longer than these calls. */
FRAME void count_down(int rounds) {
    for (volatile int left = rounds; left > 0; left--) {
    }
}

FRAME void brief(void) {
    volatile char bytes[200000];
    bytes[0] = 1;
    count_down(10000);
    sink = (unsigned char)bytes[0];
}

/* As in cuDNN, a few percent of the time are short calls with a huge frame, at several depths. */
/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void descend(int depth) {
    brief();
    count_down(200000);
    if (depth > 0) {
        descend(depth - 1);
    }
    sink = 4;
}

#ifdef __x86_64__
/* Counts down with its stack pointer in `buffer`, as oneDNN's kernels do. It has no unwind table.
 */
void on_buffer(long rounds, char *buffer);
__asm__(".text; .type on_buffer, @function; on_buffer:"
        "mov %rsp, 8(%rsi); mov %rsi, %rsp; 1: dec %rdi; jnz 1b; mov 8(%rsp), %rsp; ret;"
        ".size on_buffer, . - on_buffer");
#else
static void on_buffer(long rounds, char *buffer) { sink = (int)rounds + *buffer; }
#endif

FRAME void switches(void) {
    static char buffer[4096];
    for (double end = cpu_seconds() + 0.6; cpu_seconds() < end;) {
        on_buffer(10000000, buffer);
    }
}

int main(int argc, char **argv) {
    const char *mode = argv[argc - 1];
    if (strcmp(mode, "phases") == 0) {
        first(0.6);
        second(0.6);
    } else if (strcmp(mode, "mixed") == 0) {
        for (int round = 0; round < 100; round++) {
            first(0.007);
            unrelated(0.005);
        }
    } else if (strcmp(mode, "brief") == 0) {
        for (double end = cpu_seconds() + 4; cpu_seconds() < end;) {
            descend(3);
        }
    } else if (strcmp(mode, "switched") == 0) {
        switches();
    } else {
        spin(0.2);
        /* From here on, only root can read its memory. */
        prctl(PR_SET_DUMPABLE, 0);
        for (int round = 0; round < 40; round++) {
            outer(0.015);
        }
    }
    return 0;
}
