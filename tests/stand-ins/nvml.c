/* Stands in for NVML, with the stand-in driver's two GPUs. GPU n draws 100 + 50 n watts.
 * GPM works unless STAND_IN_NO_GPM is set. GPU1 is too hot, and has errors. */
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct nvmlDevice_st {
    unsigned index;
};
static struct nvmlDevice_st devices[2] = {{0}, {1}};

#define GIVES(place, value)                                                                        \
    {                                                                                              \
        (place) = (value);                                                                         \
        return NVML_SUCCESS;                                                                       \
    }

static unsigned watts(nvmlDevice_t device) { return 100 + 50 * device->index; }

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    unsigned word = 0xa0a0 + 0x0101 * device->index;
    snprintf(uuid, length, "GPU-%1$x%1$x-%1$x-%1$x-%1$x-%1$x%1$x%1$x", word);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    snprintf(name, length, "Stand-in");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    for (unsigned index = 0; index < request->numMetrics; index++) {
        nvmlGpmMetric_t *metric = &request->metrics[index];
        metric->value = metric->metricId == NVML_GPM_METRIC_SM_UTIL ? 40 : 2;
    }
    return NVML_SUCCESS;
}

/* GPU 1 has the process that STAND_IN_GPU_PROCESS names, with a mebibyte. With
 * STAND_IN_PROCESS_LEAVES set, it is away for the second look. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes) {
    static unsigned looks;
    const char *pid = device->index == 1 ? getenv("STAND_IN_GPU_PROCESS") : NULL;
    const unsigned room = *count;
    if (pid && room == 0 && ++looks == 2 && getenv("STAND_IN_PROCESS_LEAVES")) {
        pid = NULL;
    }
    *count = pid != NULL;
    if (pid && room > 0) {
        *processes = (nvmlProcessInfo_t){.pid = strtoul(pid, NULL, 10), .usedGpuMemory = 1 << 20};
    }
    return room < *count ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

/* Without a scope, a field is that of the first link alone. */
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *values) {
    static _Thread_local unsigned long long calls;
    calls++;
    for (nvmlFieldValue_t *field = values; field < values + count; field++) {
        const int is_sent = field->fieldId == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX;
        field->value.ullVal = field->scopeId == ~0U ? calls * (is_sent ? 3 : 5) : 0;
        field->nvmlReturn = NVML_SUCCESS;
    }
    return NVML_SUCCESS;
}

struct nvmlEventSet_st {
    nvmlDevice_t pending;
};

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeoutms) {
    *data = (nvmlEventData_t){set->pending, nvmlEventTypeXidCriticalError, 79};
    set->pending = NULL;
    return data->device == &devices[1] ? NVML_SUCCESS : NVML_ERROR_TIMEOUT;
}

// clang-format off
nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) GIVES(*set, calloc(1, sizeof **set))
nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) { return free(set), NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes, nvmlEventSet_t set) GIVES(set->pending, device)
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) GIVES(*reasons, device->index ? nvmlClocksEventReasonSwThermalSlowdown : 0)
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t errorType, nvmlEccCounterType_t counterType, unsigned long long *eccCounts) GIVES(*eccCounts, 4ULL * device->index)
nvmlReturn_t nvmlInit_v2(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) GIVES(*count, 2)
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) GIVES(*device, &devices[index])
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) GIVES(*power, watts(device) * 1000)
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy) GIVES(*energy, (unsigned long long)(seconds() * watts(device) * 1000))
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) GIVES(*clock, type == NVML_CLOCK_SM ? 1980 : 2619)
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *degrees) GIVES(*degrees, 41)
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) GIVES(memory->used, 4096)
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) GIVES(*rates, getenv("STAND_IN_IDLE") ? (nvmlUtilization_t){0} : ((nvmlUtilization_t){90, 10}))
nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) GIVES(support->isSupportedDevice, !getenv("STAND_IN_NO_GPM"))
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) GIVES(*sample, NULL)
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { return NVML_SUCCESS; }
nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) { return NVML_SUCCESS; }
// clang-format on
