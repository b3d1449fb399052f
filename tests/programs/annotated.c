/* Runs `inside` for 0.2 s between a start and a stop, and `outside` before and after. It is C and
 * C++. */
#include "../../agents/cuda/include/vesper.h"
#include "spin.h"

__attribute__((noinline)) static void inside(void) { SPIN(0.2) }

__attribute__((noinline)) static void outside(void) { SPIN(0.2) }

int main(void) {
    outside();
    errno = 7;
    vesper_start();
    const int error = errno;
    {
#ifdef __cplusplus
        const vesper_range step("step");
#else
        vesper_range_begin("step");
#endif
        vesper_range_begin("inner");
        inside();
        vesper_range_end();
#ifndef __cplusplus
        vesper_range_end();
#endif
    }
    vesper_mark("done");
    vesper_stop();
    outside();
    return error - 7;
}
