/* stalls EARLY LATE: computes for these seconds in two functions, says so, and then hangs in
 * `stuck` until its input ends. It exits with 3. */
#include <stdio.h>
#include <stdlib.h>

#include "spin.h"

__attribute__((noinline)) static void early(double seconds) { SPIN(seconds) }

__attribute__((noinline)) static void late(double seconds) { SPIN(seconds) }

__attribute__((noinline)) static void stuck(void) {
    puts("stuck");
    fflush(stdout);
    while (getchar() != EOF) {
    }
}

int main(int argc, char **argv) {
    early(argc > 2 ? strtod(argv[1], NULL) : 0);
    late(argc > 2 ? strtod(argv[2], NULL) : 0);
    stuck();
    return 3;
}
