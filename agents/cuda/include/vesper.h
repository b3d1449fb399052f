/* Calls that a program can make to Vesper. Without Vesper they do nothing, or fail. */
#ifndef VESPER_H
#define VESPER_H

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

/* Under other names, these two need no feature macro. */
#ifdef __cplusplus
extern "C" {
#endif
long vesper_syscall_(long number, ...) __asm__("syscall");
int vesper_clock_(int clock, long *time) __asm__("clock_gettime");
/* The recorder's pipe plus 2, 1 if there is none, or 0 before the search. */
__attribute__((weak)) int vesper_pipe_;
#ifdef __cplusplus
}
#endif

/* Opens the pipe that is named after this process or an ancestor, if the same user owns it. */
static inline long vesper_open_(void) {
    enum { here = -100, no_follow = 0x100, basic = 0x7ff, fifo = 1, flags = 02004002 };
    long pid = vesper_syscall_(SYS_getpid);
    for (int depth = 0; pid > 0 && depth < 64; depth++) {
        char path[64], text[256] = "";
        uint32_t status[64];
        snprintf(path, sizeof path, "/dev/shm/vesper-annotations-%ld", pid);
        if (vesper_syscall_(SYS_statx, here, path, no_follow, basic, status) == 0 &&
            status[5] == (uint32_t)vesper_syscall_(SYS_geteuid) && (status[7] >> 12 & 15) == fifo) {
            return vesper_syscall_(SYS_openat, here, path, flags);
        }
        snprintf(path, sizeof path, "/proc/%ld/stat", pid);
        const long file = vesper_syscall_(SYS_openat, here, path, 0);
        vesper_syscall_(SYS_read, file, text, sizeof text - 1);
        vesper_syscall_(SYS_close, file);
        const char *end = strrchr(text, ')');
        pid = end && strlen(end) > 4 ? strtol(end + 4, NULL, 10) : 0;
    }
    return -1;
}

static inline void vesper_send_(uint32_t kind, const char *name) {
    enum { monotonic_raw = 4 };
    int pipe = __atomic_load_n(&vesper_pipe_, __ATOMIC_RELAXED);
    if (pipe == 1) {
        return;
    }
    const int error = errno;
    if (pipe == 0) {
        pipe = (int)vesper_open_() + 2;
        __atomic_store_n(&vesper_pipe_, pipe, __ATOMIC_RELAXED);
    }
    struct {
        uint64_t time;
        uint32_t pid, tid, kind, len;
        char name[1000];
    } record;
    long time[2] = {0, 0};
    vesper_clock_(monotonic_raw, time);
    record.time = (uint64_t)time[0] * 1000000000U + (uint64_t)time[1];
    record.pid = (uint32_t)vesper_syscall_(SYS_getpid);
    record.tid = (uint32_t)vesper_syscall_(SYS_gettid);
    record.kind = kind;
    for (record.len = 0; record.len < sizeof record.name && name[record.len]; record.len++) {
        record.name[record.len] = name[record.len];
    }
    vesper_syscall_(SYS_write, (long)pipe - 2, &record, (size_t)24 + record.len);
    errno = error;
}

/* Ranges nest within each thread. For these five calls there is nothing to link. */
static inline void vesper_range_begin(const char *name) { vesper_send_(0, name); }
static inline void vesper_range_end(void) { vesper_send_(1, ""); }
static inline void vesper_mark(const char *name) { vesper_send_(2, name); }

/* Start and pause the whole recording, as `vesper ctl` does. */
static inline void vesper_start(void) { vesper_send_(3, ""); }
static inline void vesper_stop(void) { vesper_send_(4, ""); }

#ifdef __cplusplus
/* A range that ends with its scope. */
struct vesper_range {
    explicit vesper_range(const char *name) { vesper_range_begin(name); }
    ~vesper_range() { vesper_range_end(); }

  private:
    vesper_range(const vesper_range &);
    vesper_range &operator=(const vesper_range &);
};
#endif

/* TPC masks for one stream or one launch, in a program that runs under `vesper --cuda`.
 *
 * There is nothing to link but libdl. Each function returns a CUresult: 0 on success, and 801
 * (CUDA_ERROR_NOT_SUPPORTED) if the program does not run under Vesper. CUDA must have been started
 * on the calling thread.
 *
 * A mask has `words` words of 64 bits, lowest first. A set bit n keeps work off TPC n, as
 * `vesper topology` numbers them. A mask of the whole program holds as well.
 */

/* The same type as cudaStream_t and CUstream. */
typedef struct CUstream_st *vesper_stream_t;

static inline void *vesper_find_(const char *name) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *agent = path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : NULL;
    return agent ? dlsym(agent, name) : NULL;
}

/* Creates a non-blocking stream whose work keeps to the mask. Destroy it like any other. */
static inline int vesper_stream_create(vesper_stream_t *stream, const uint64_t *mask,
                                       size_t words) {
    typedef int (*function)(vesper_stream_t *, const uint64_t *, size_t);
    function create = (function)vesper_find_("vesper_agent_stream_create");
    return create ? create(stream, mask, words) : 801;
}

/* Makes what is put on `follower` from now on wait for all that is on `leader` now.
 *
 * To mask just the next launch on `stream`:
 *
 *     vesper_stream_follow(masked, stream);
 *     kernel<<<grid, block, 0, masked>>>(...);
 *     vesper_stream_follow(stream, masked);
 */
static inline int vesper_stream_follow(vesper_stream_t follower, vesper_stream_t leader) {
    typedef int (*function)(vesper_stream_t, vesper_stream_t);
    function follow = (function)vesper_find_("vesper_agent_stream_follow");
    return follow ? follow(follower, leader) : 801;
}

#endif
