// Stands in for CUPTI's PM sampling. On device n, 25 + 50 n percent of the SMs are active, and
// memory is read at 2 GB/s. The second device cannot count PCIe writes in the same pass.
// Both have `lts__t_sectors.sum`, which is 7, and `slow__two.sum`, which needs a pass of its own.
// Like the real one, it drops the samples that do not fit the image, and fails for good once
// 16,000 are waiting.
// With STAND_IN_PM_FORBIDDEN set, the counters are for administrators.
// STAND_IN_PM_WAIT_MS is how long each decoding waits for the driver.
// With STAND_IN_PM_SHARED set, it gives 2.5 samples in each interval, and only each second
// decoding waits.
// With STAND_IN_PM_CHIP set, the real library STAND_IN_PM_LIBRARY says what that chip can count.
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <ctime>
#include <string>

#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <unistd.h>

struct CUpti_Profiler_Host_Object {
    int device;
    uint8_t passes;
};

struct CUpti_PmSampling_Object {
    uint64_t interval, next, end, room, decodings;
};

namespace {
struct Image {
    uint64_t first, interval, count, room;
};

uint64_t now() {
    timespec time{};
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

const Image &image(const uint8_t *bytes) { return *reinterpret_cast<const Image *>(bytes); }

const char *const real_chip = getenv("STAND_IN_PM_CHIP");

template <typename Parameters> CUptiResult call_real(const char *name, Parameters *parameters) {
    static void *library = dlopen(getenv("STAND_IN_PM_LIBRARY"), RTLD_NOW | RTLD_DEEPBIND);
    return reinterpret_cast<CUptiResult (*)(Parameters *)>(dlsym(library, name))(parameters);
}

CUptiResult call_real(const char *name, CUpti_Profiler_Host_Initialize_Params *parameters) {
    parameters->pChipName = real_chip, parameters->pCounterAvailabilityImage = nullptr;
    return call_real<>(name, parameters);
}

CUptiResult call_real(const char *, CUpti_Profiler_Host_EvaluateToGpuValues_Params *parameters) {
    std::fill_n(parameters->pMetricValues, parameters->numMetrics, 1);
    return CUPTI_SUCCESS;
}
} // namespace

// Defines a function that checks the size of its parameters `p`, and then runs the body.
#define FUNCTION(name, type, ...)                                                                  \
    CUptiResult name(type *p) { /* NOLINT(bugprone-macro-parentheses) */                           \
        if (p->structSize != type##_STRUCT_SIZE) {                                                 \
            return CUPTI_ERROR_INVALID_PARAMETER;                                                  \
        }                                                                                          \
        __VA_ARGS__;                                                                               \
        return CUPTI_SUCCESS;                                                                      \
    }
#define HOST(name, ...)                                                                            \
    FUNCTION(                                                                                      \
        cuptiProfilerHost##name, CUpti_Profiler_Host_##name##_Params,                              \
        if (real_chip) { return call_real(__func__, p); } __VA_ARGS__)
#define PM(name, ...) FUNCTION(cuptiPmSampling##name, CUpti_PmSampling_##name##_Params, __VA_ARGS__)

// clang-format off
FUNCTION(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params)
FUNCTION(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params, p->pChipName = p->deviceIndex ? "1" : "0")

HOST(Initialize, p->pHostObject = new CUpti_Profiler_Host_Object{std::stoi(p->pChipName), 1})
HOST(Deinitialize, delete p->pHostObject)
HOST(ConfigAddMetrics,
     for (size_t index = 0; index < p->numMetrics; index++) {
         const std::string name = p->ppMetricNames[index];
         if (name.find("__") == std::string::npos) { return CUPTI_ERROR_INVALID_METRIC_NAME; }
         p->pHostObject->passes += p->numMetrics > 1 && ((p->pHostObject->device == 1 && name.find("pcie__write_bytes") != std::string::npos) || name == "slow__two.sum");
     })
HOST(GetBaseMetrics, static const char *names[] = {"slow__two", "lts__t_sectors"}; p->ppMetricNames = names; p->numMetrics = p->metricType ? 0 : 2)
HOST(GetSubMetrics, static const char *names[] = {".sum", ".sum.per_second", ".avg"}; p->ppSubMetrics = names; p->numOfSubmetrics = 3)
HOST(GetMetricProperties, p->pDescription = "Some sectors"; p->pDimUnit = "sector")
HOST(GetConfigImageSize, p->configImageSize = 1)
HOST(GetConfigImage, *p->pConfigImage = p->pHostObject->passes)
HOST(GetNumOfPasses, p->numOfPasses = *p->pConfigImage)
HOST(EvaluateToGpuValues,
     for (size_t index = 0; index < p->numMetrics; index++) {
         const std::string name = p->ppMetricNames[index];
         const char *broken = getenv("STAND_IN_PM_NAN");
         p->pMetricValues[index] = broken && name.find(broken) != std::string::npos ? NAN : name == "sm__cycles_active.avg.pct_of_peak_sustained_elapsed" ? 25 + 50 * p->pHostObject->device
                                 : name == "dram__bytes_read.sum" ? 2.0 * image(p->pCounterDataImage).interval : name == "lts__t_sectors.sum" ? 7 : 0;
     })

PM(GetCounterAvailability, p->counterAvailabilityImageSize = 1)
PM(Enable,
   if (getenv("STAND_IN_PM_FORBIDDEN")) { return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES; }
   p->pPmSamplingObject = new CUpti_PmSampling_Object{})
PM(Disable, delete p->pPmSamplingObject)
// Later releases also take the size that CUDA 12.6 has, and that one takes no other.
CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *p) {
    p->pPmSamplingObject->interval = getenv("STAND_IN_PM_SHARED") ? p->samplingInterval * 2 / 5 : p->samplingInterval;
    const size_t first_size = offsetof(CUpti_PmSampling_SetConfig_Params, triggerMode) + sizeof p->triggerMode;
    return p->structSize == first_size || p->structSize == CUpti_PmSampling_SetConfig_Params_STRUCT_SIZE ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
PM(Start, p->pPmSamplingObject->next = now())
PM(Stop, p->pPmSamplingObject->end = now())
PM(GetCounterDataSize, p->counterDataSize = sizeof(Image); p->pPmSamplingObject->room = p->maxSamples)
PM(DecodeData,
   auto &pm = *p->pPmSamplingObject;
   if (const char *wait = getenv("STAND_IN_PM_WAIT_MS"); wait && (!getenv("STAND_IN_PM_SHARED") || ++pm.decodings % 2 == 0)) { usleep(1000 * std::stoi(wait)); }
   auto &data = *reinterpret_cast<Image *>(p->pCounterDataImage);
   const uint64_t due = ((pm.end ? pm.end : now()) - pm.next) / pm.interval, count = std::min(due, data.room - data.count);
   if (due > 16000) { return CUPTI_ERROR_OUT_OF_MEMORY; }
   data = {data.count ? data.first : pm.next, pm.interval, data.count + count, data.room};
   pm.next += due * pm.interval;
   p->decodeStopReason = count < due ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS)
PM(GetCounterDataInfo, p->numCompletedSamples = image(p->pCounterDataImage).count)
FUNCTION(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params,
         *reinterpret_cast<Image *>(p->pCounterData) = {0, 0, 0, p->pPmSamplingObject->room})
FUNCTION(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params,
         const Image &data = image(p->pCounterDataImage);
         p->startTimestamp = data.first + p->sampleIndex * data.interval;
         p->endTimestamp = p->startTimestamp + data.interval)
// clang-format on
