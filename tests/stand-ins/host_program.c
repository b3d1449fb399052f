/* A program for the stand-in driver that allocates, waits, and calls a stand-in for NCCL. It does
 * what its arguments say, in their order. */
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "driver.h"

#define NAMED __attribute__((noinline))
#define ANNOUNCE(name, site, ...)                                                                  \
    announce(CUPTI_DRIVER_TRACE_CBID_##name, #name, site, (uint64_t[16]){__VA_ARGS__})
#define CALL(name, ...)                                                                            \
    (ANNOUNCE(name, CUPTI_API_ENTER, __VA_ARGS__), ANNOUNCE(name, CUPTI_API_EXIT, __VA_ARGS__))

static uint32_t correlation;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

__attribute__((always_inline)) static inline void
announce(uint32_t id, const char *name, CUpti_ApiCallbackSite site, const void *arguments) {
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData data = {.callbackSite = site, .functionName = name};
    data.functionParams = arguments, data.functionReturnValue = &result;
    data.correlationId = correlation += site == CUPTI_API_ENTER;
    stand_in_announce(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

static void launch(const char *name, uint32_t stream, uint64_t start, uint64_t nanoseconds) {
    CALL(cuLaunchKernel, 0);
    CUpti_ActivityKernel9 record = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name};
    record.start = start, record.end = start + nanoseconds, record.streamId = stream;
    record.gridX = record.gridY = record.gridZ = record.blockY = record.blockZ = 1;
    record.blockX = 256, record.registersPerThread = 33, record.correlationId = correlation;
    stand_in_submit(&record, sizeof record);
}

NAMED static void hold_large(uint64_t address) { CALL(cuMemAlloc_v2, (uintptr_t)&address, 3000); }

NAMED static void hold_small(uint64_t address) { CALL(cuMemAlloc_v2, (uintptr_t)&address, 200); }

static void managed(CUpti_ActivityUnifiedMemoryCounterKind kind, uint64_t value) {
    CUpti_ActivityUnifiedMemoryCounter2 record = {CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER, kind};
    record.value = value, record.start = now(), record.end = record.start + 100;
    stand_in_submit(&record, sizeof record);
}

/* The peak is 3,400 bytes, and 400 are never freed. */
static void memory(void) {
    const uint64_t address = 0x90000;
    hold_large(0x10000), hold_small(0x20000), hold_small(0x30000);
    CALL(cuMemFree_v2, 0x10000);
    CALL(cuMemAllocManaged, (uintptr_t)&address, 8192);
    managed(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, 4096);
    managed(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, 7);
}

NAMED static void wait_long(void) {
    ANNOUNCE(cuCtxSynchronize, CUPTI_API_ENTER, 0);
    usleep(50000);
    ANNOUNCE(cuCtxSynchronize, CUPTI_API_EXIT, 0);
}

NAMED static void wait_short(void) { CALL(cuCtxSynchronize, 0); }

static void step(void) {
    nvtxNameCategoryA(3, "=physics");
    nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .category = 3};
    event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = "step";
    event.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE, event.payload.dValue = 0.25;
    nvtxRangePushEx(&event);
    launch("_Z4axpyIfEvPT_", 7, now(), 200);
    nvtxRangePushA("aten::mm, op_id = 17");
    launch("_Z4axpyIdEvPT_", 8, now(), 1000);
    nvtxRangePop(), nvtxRangePop();
}

/* Enters a function of NCCL as that does: with a range whose payload has a registered schema. */
static nvtxDomainHandle_t enter_nccl(const char *function, size_t bytes) {
    const struct {
        uint64_t communicator;
        size_t bytes;
    } message = {0xabc, bytes};
    const nvtxPayloadSchemaEntry_t fields[] = {
        {.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT64, .name = "NCCL communicator ID"},
        {.type = NVTX_PAYLOAD_ENTRY_TYPE_SIZE, .name = "Message size [bytes]", .offset = 8},
    };
    nvtxPayloadSchemaAttr_t schema = {.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = fields};
    schema.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
    schema.numEntries = 2;
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    const nvtxPayloadData_t data = {nvtxPayloadSchemaRegister(domain, &schema), 16, &message};
    nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = function;
    if (bytes > 0) {
        event.payloadType = NVTX_PAYLOAD_TYPE_EXT, event.reserved0 = 1;
        event.payload.ullValue = (uintptr_t)&data;
    }
    nvtxDomainRangePushEx(domain, &event);
    return domain;
}

/* A reduction of 4 MB in 1 ms, a quarter of it beside a kernel, and then a group of two calls. */
static void nccl(void) {
    const uint64_t start = now();
    usleep(3000);
    nvtxDomainHandle_t domain = enter_nccl("ncclAllReduce", 4000000);
    launch("ncclDevKernel_AllReduce", 9, start, 1000000);
    nvtxDomainRangePop(domain);
    launch("compute", 7, start + 750000, 500000);
    nvtxDomainRangePop(enter_nccl("ncclGroupStart", 0));
    nvtxDomainRangePop(enter_nccl("ncclSend", 1000));
    nvtxDomainRangePop(enter_nccl("ncclRecv", 3000));
    enter_nccl("ncclGroupEnd", 0);
    launch("ncclDevKernel_SendRecv", 9, start + 2000000, 2000);
    nvtxDomainRangePop(domain);
}

/* Launches a kernel of 4 us every 20 us. Prints how many. */
static void launch_steadily(uint64_t launches) {
    const uint64_t start = now();
    uint64_t count = 0;
    for (; count < launches; count++) {
        while (now() < start + count * 20000) {
        }
        launch("steady", 7, start + count * 20000, 4000);
    }
    printf("%lu\n", count);
}

static void steady(void) { launch_steadily(200000); }

static void brief(void) { launch_steadily(100000); }

static void instantiate(void) { CALL(cuGraphInstantiateWithFlags, 0); }

static void graph(void) {
    CUpti_ActivityGraphTrace record = {.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE, .graphId = 2};
    record.start = now(), record.end = record.start + 700, record.streamId = 7;
    stand_in_submit(&record, sizeof record);
}

static void kernel(void) { launch("plain", 7, now(), 1), usleep(1000); }

static void start(void) { CALL(cuProfilerStart, 0); }

static void stop(void) { CALL(cuProfilerStop, 0); }

int main(int argc, char **argv) {
#define WORD(name)                                                                                 \
    { #name, name }
    static const struct {
        const char *word;
        void (*action)(void);
    } WORDS[] = {WORD(memory), WORD(wait_long), WORD(wait_short), WORD(step),
                 WORD(nccl),   WORD(steady),    WORD(brief),      WORD(graph),
                 WORD(kernel), WORD(start),     WORD(stop),       WORD(instantiate)};
    cuInit(0);
    for (int index = 1; index < argc; index++) {
        for (size_t known = 0; known < sizeof WORDS / sizeof *WORDS; known++) {
            if (strcmp(argv[index], WORDS[known].word) == 0) {
                WORDS[known].action();
            }
        }
    }
    return 0;
}
