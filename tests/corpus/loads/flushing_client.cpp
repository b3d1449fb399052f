// A CUPTI client that collects records as the CUDA agent does, but flushes 500 times as often. The
// driver loads it by CUDA_INJECTION64_PATH. BUFFERS=per-thread gives each thread its own buffer,
// and any other value makes them share one.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>

#include <cupti.h>

namespace {

constexpr size_t BUFFER_LEN = 64 << 10;
constexpr std::chrono::microseconds FLUSH_INTERVAL{100};

std::atomic<size_t> kernels;
std::mutex flushing;

void check(CUptiResult result) {
    if (result != CUPTI_SUCCESS) {
        std::fprintf(stderr, "CUPTI's error %d\n", result);
        std::_Exit(2);
    }
}

void set(CUpti_ActivityAttribute attribute, uint8_t value) {
    size_t size = sizeof value;
    check(cuptiActivitySetAttribute(attribute, &size, &value));
}

void request(uint8_t **buffer, size_t *len, size_t *records) {
    *buffer = new uint8_t[BUFFER_LEN];
    *len = BUFFER_LEN;
    *records = 64;
}

void complete(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t len) {
    CUpti_Activity *record = nullptr;
    while (len > 0 && cuptiActivityGetNextRecord(buffer, len, &record) == CUPTI_SUCCESS) {
        kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    }
    delete[] buffer;
}

void flush_for_ever() {
    for (;;) {
        std::this_thread::sleep_for(FLUSH_INTERVAL);
        const std::scoped_lock lock(flushing);
        cuptiActivityFlushAll(0);
    }
}

void finish() {
    flushing.lock();
    check(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    std::printf("kernels=%zu\n", kernels.load());
}

} // namespace

extern "C" int InitializeInjection() {
    const char *const buffers = std::getenv("BUFFERS");
    set(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER,
        buffers != nullptr && std::strcmp(buffers, "per-thread") == 0);
    set(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, 1);
    check(cuptiActivityRegisterCallbacks(request, complete));
    check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY));
    check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET));
    std::thread(flush_for_ever).detach();
    std::atexit(finish);
    return 1;
}
