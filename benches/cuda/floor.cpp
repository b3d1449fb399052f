// The least that a tool on CUPTI can do: it asks for the same records as Vesper, in a few large
// buffers, and throws them away. The driver loads it by CUDA_INJECTION64_PATH.
#include <cstdlib>
#include <initializer_list>

#include <cupti_activity.h>

static void lend(uint8_t **buffer, size_t *size, size_t *records) {
    *buffer = new uint8_t[*size = 1 << 20];
    *records = 0;
}

static void take(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t) { delete[] buffer; }

static void check(CUptiResult result) {
    if (result != CUPTI_SUCCESS) {
        std::abort();
    }
}

extern "C" int InitializeInjection() {
    check(cuptiActivityRegisterCallbacks(lend, take));
    for (const auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                            CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET}) {
        check(cuptiActivityEnable(kind));
    }
    return 1;
}
