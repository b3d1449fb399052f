/* Stands in for libcuda, on a machine of two GPUs. GPU n has a UUID of sixteen bytes 0xa0 + n. */
#include <cuda.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

#undef cuDeviceGetUuid

static int visible[2] = {0, 1};
static int count;

void (*stand_in_listener)(const void *record, size_t size);

void stand_in_submit(const void *record, size_t size) {
    if (stand_in_listener) {
        stand_in_listener(record, size);
    }
}

void (*stand_in_subscriber)(uint32_t domain, uint32_t id, const void *data);

void stand_in_announce(uint32_t domain, uint32_t id, const void *data) {
    if (stand_in_subscriber) {
        stand_in_subscriber(domain, id, data);
    }
}

void stand_in_call(uint32_t domain, uint32_t id, const char *name, int leaves,
                   uint32_t correlation) {
    static const uint64_t ARGUMENTS[16];
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData data = {.callbackSite = leaves ? CUPTI_API_EXIT : CUPTI_API_ENTER};
    data.functionName = name, data.functionReturnValue = &result, data.correlationId = correlation;
    data.functionParams = ARGUMENTS;
    stand_in_announce(domain, id, &data);
}

/* The simulated GPU has its own. */
__attribute__((weak)) CUresult cuCtxGetCurrent(CUcontext *pctx) {
    for (int leaves = 0; leaves < 2; leaves++) {
        stand_in_call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, __func__,
                      leaves, 0);
    }
    *pctx = NULL;
    return CUDA_SUCCESS;
}

__attribute__((weak)) CUresult cuCtxGetDevice(CUdevice *device) {
    *device = 0;
    return CUDA_SUCCESS;
}

/* Those of an H100. */
__attribute__((weak)) CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib,
                                                    CUdevice dev) {
    static const int VALUES[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 233472,
        [CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK] = 1024,
    };
    *pi = VALUES[attrib];
    return dev < count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuInit(unsigned Flags) {
    const char *injection = getenv("CUDA_INJECTION64_PATH");
    void *library = injection && !count ? dlopen(injection, RTLD_NOW) : NULL;
    if (library) {
        ((int (*)(void))dlsym(library, "InitializeInjection"))();
    }
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    int found = 0;
    for (; list && *list && found < 2; list += list[1] ? 2 : 1) {
        visible[found++] = *list - '0';
    }
    count = list ? found : 2;
    return Flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    const char *other = getenv("STAND_IN_DRIVER_VERSION");
    *driverVersion = other ? (int)strtol(other, NULL, 10) : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *out) {
    *out = count;
    return count ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal < count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    memset(uuid->bytes, 0xa0 + visible[device], sizeof uuid->bytes);
    return CUDA_SUCCESS;
}
