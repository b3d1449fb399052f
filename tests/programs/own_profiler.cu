// own_profiler before|quietly|after|busy: uses CUPTI before CUDA starts, the same without
// subscribing, after, or while a kernel runs. It prints what it saw of five later kernels.
#include <string>

#include <cupti.h>

#include "gpu.cuh"

extern "C" __global__ void early(unsigned microseconds) { spin_for(microseconds); }
extern "C" __global__ void late() { spin_for(1000); }

static int kernels, calls, on_time;
static unsigned long long start;

static void lend(uint8_t **buffer, size_t *size, size_t *records) {
    *buffer = new uint8_t[*size = 1 << 20];
    *records = 0;
}

static void take(CUcontext, uint32_t, uint8_t *buffer, size_t size, size_t used) {
    CHECK(size != 1 << 20)
    for (CUpti_Activity *record = nullptr;
         cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
        const auto *kernel = reinterpret_cast<CUpti_ActivityKernel9 *>(record);
        kernels++;
        on_time += start < kernel->start && kernel->start + 1000000 <= kernel->end &&
                   kernel->end < now(CLOCK_REALTIME);
    }
    delete[] buffer;
}

static void on_call(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) { calls++; }

int main(int argc, char **argv) {
    const std::string when = argc > 1 ? argv[1] : "";
    if (when == "after" || when == "busy") {
        early<<<1, 1>>>(when == "busy" ? 1500000 : 10);
        CHECK(when == "busy" ? cudaSuccess : cudaDeviceSynchronize())
    }
    CUpti_SubscriberHandle subscriber = nullptr;
    if (when != "quietly") {
        CHECK(cuptiSubscribe(&subscriber, on_call, nullptr))
        CHECK(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API,
                                  CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020))
    }
    uint8_t is_pinned = 1;
    size_t size = sizeof is_pinned;
    CHECK(cuptiActivityGetAttribute(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, &size,
                                    &is_pinned))
    CHECK(is_pinned)
    CHECK(cuptiActivityRegisterCallbacks(lend, take))
    CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL))
    start = now(CLOCK_REALTIME);
    for (int round = 0; round < 5; round++) {
        late<<<1, 1>>>();
        CHECK(cudaDeviceSynchronize())
    }
    CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED))
    printf("%d kernels, %d on time, %d callbacks\n", kernels, on_time, calls);
}
