// A CUPTI client that collects records as the CUDA agent does, but flushes a hundred times as
// often. It tells CUPTI's faults from the agent's. The driver loads it by CUDA_INJECTION64_PATH,
// and VARIANT names one change to it. scripts/flush-race.sh tries them all.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <thread>

#include <cupti.h>
#include <sys/mman.h>

namespace {

constexpr size_t BUFFER_LEN = 64 << 10, RESERVED_LEN = size_t{1} << 38;
constexpr std::chrono::microseconds FLUSH_INTERVAL{500};

std::atomic<size_t> kernels, untimed, used;
// With `kept` and `protected`, each buffer has an address of its own in this range.
uint8_t *reserved;
// With `exclusive`, a thread holds this while it is in a call of the driver.
std::recursive_mutex in_driver;
std::mutex flushing;

bool is(const std::string &variant) {
    static const char *const chosen = std::getenv("VARIANT");
    return chosen != nullptr && variant == chosen;
}

void check(CUptiResult result) {
    if (result != CUPTI_SUCCESS) {
        std::fprintf(stderr, "CUPTI's error %d\n", result);
        std::_Exit(2);
    }
}

template <typename Value> void set(CUpti_ActivityAttribute attribute, Value value) {
    size_t size = sizeof value;
    check(cuptiActivitySetAttribute(attribute, &size, &value));
}

uint8_t *map(uint8_t *place, size_t len, int protection) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place ? MAP_FIXED : 0);
    void *const start = mmap(place, len, protection, flags, -1, 0);
    if (start == MAP_FAILED) {
        std::perror("mmap");
        std::_Exit(2);
    }
    return static_cast<uint8_t *>(start);
}

void request(uint8_t **buffer, size_t *len, size_t *records) {
    const size_t offset = used.fetch_add(BUFFER_LEN) % RESERVED_LEN;
    *buffer = reserved ? map(reserved + offset, BUFFER_LEN, PROT_READ | PROT_WRITE)
                       : new uint8_t[BUFFER_LEN];
    *len = BUFFER_LEN;
    *records = 64;
}

void complete(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t len) {
    CUpti_Activity *record = nullptr;
    while (len > 0 && cuptiActivityGetNextRecord(buffer, len, &record) == CUPTI_SUCCESS) {
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
            kernels++;
            untimed += reinterpret_cast<CUpti_ActivityKernel9 *>(record)->end == 0;
        }
    }
    if (reserved == nullptr) {
        delete[] buffer;
    } else if (is("protected")) {
        map(buffer, BUFFER_LEN, PROT_NONE);
    }
}

void on_call(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *data) {
    const auto &call = *static_cast<const CUpti_CallbackData *>(data);
    const auto has = [&](const char *part) { return std::strstr(call.functionName, part); };
    if (has("Launch") || has("Memcpy") || has("Memset")) {
        call.callbackSite == CUPTI_API_ENTER ? in_driver.lock() : in_driver.unlock();
    }
}

void flush_for_ever() {
    for (;;) {
        std::this_thread::sleep_for(FLUSH_INTERVAL);
        const std::scoped_lock locks(flushing, in_driver);
        cuptiActivityFlushAll(0);
    }
}

void finish() {
    flushing.lock();
    check(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    std::printf("kernels=%zu untimed=%zu\n", kernels.load(), untimed.load());
}

} // namespace

extern "C" int InitializeInjection() {
    CUpti_SubscriberHandle subscriber = nullptr;
    check(cuptiSubscribe(&subscriber, on_call, nullptr));
    set<uint8_t>(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, 1);
    if (is("kept") || is("protected")) {
        reserved = map(nullptr, RESERVED_LEN, PROT_NONE);
        std::fprintf(stderr, "buffers from %p to %p\n", reserved, reserved + RESERVED_LEN);
    } else if (is("shared")) {
        set<uint8_t>(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, 0);
    } else if (is("exclusive")) {
        check(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API));
    } else if (is("small-pool") || is("small-pool-kernels")) {
        set<size_t>(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, 8);
    }
    check(cuptiActivityRegisterCallbacks(request, complete));
    check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    if (!is("small-pool-kernels")) {
        check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY));
        check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET));
    }
    if (is("periodic")) {
        check(cuptiActivityFlushPeriod(1));
    } else {
        std::thread(flush_for_ever).detach();
    }
    std::atexit(finish);
    return 1;
}
