/* A CUDA program for the stand-in driver. It does what its arguments say, in their order. */
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "driver.h"

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 Kernel;
typedef CUpti_ActivityMemcpy6 Copy;
#else
typedef CUpti_ActivityKernel9 Kernel;
typedef CUpti_ActivityMemcpy5 Copy;
#endif

static uint32_t correlation, graph;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void kernel(const char *name, uint64_t start, uint64_t end, uint32_t cluster) {
    Kernel record = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name, .streamId = 7};
    record.start = start, record.end = end, record.registersPerThread = 40;
    record.gridX = 4, record.gridY = 3, record.gridZ = 2;
    record.blockX = 32, record.blockY = 8, record.blockZ = 1;
    record.clusterX = cluster, record.clusterY = record.clusterZ = cluster > 0;
    record.staticSharedMemory = 256, record.dynamicSharedMemory = 1024;
    record.correlationId = correlation, record.graphId = graph;
    stand_in_submit(&record, sizeof record);
}

static void transfers(uint64_t start) {
    Copy copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH};
    copy.start = start, copy.end = start + 10, copy.bytes = 5000000000, copy.streamId = 9;
    copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    stand_in_submit(&copy, sizeof copy);
    CUpti_ActivityMemset4 set = {.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 64, .streamId = 9};
    set.start = start + 20, set.end = start + 30;
    stand_in_submit(&set, sizeof set);
}

static void peer_copy(uint64_t start) {
    CUpti_ActivityMemcpyPtoP4 copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .streamId = 9};
    copy.start = start, copy.end = start + 10;
    stand_in_submit(&copy, sizeof copy);
}

static void instantiate(uint64_t flags) {
    const uint64_t arguments[] = {0, 0, flags};
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData data = {.functionName = "cuGraphInstantiateWithFlags"};
    data.functionParams = arguments, data.functionReturnValue = &result;
    for (int leaves = 0; leaves < 2; leaves++) {
        data.callbackSite = leaves ? CUPTI_API_EXIT : CUPTI_API_ENTER;
        stand_in_announce(CUPTI_CB_DOMAIN_DRIVER_API,
                          CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, &data);
    }
}

/* A launch by the runtime, which calls the driver. */
__attribute__((noinline)) static void launch(const char *name) {
    const uint32_t runtime = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
    const uint32_t driver = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
    stand_in_call(CUPTI_CB_DOMAIN_RUNTIME_API, runtime, "cudaLaunchKernel", 0, ++correlation);
    stand_in_call(CUPTI_CB_DOMAIN_DRIVER_API, driver, "cuLaunchKernel", 0, correlation);
    const uint64_t start = now();
    kernel(name, start, start + 1, 0);
    stand_in_call(CUPTI_CB_DOMAIN_DRIVER_API, driver, "cuLaunchKernel", 1, correlation);
    stand_in_call(CUPTI_CB_DOMAIN_RUNTIME_API, runtime, "cudaLaunchKernel", 1, correlation);
}

__attribute__((noinline)) static void *worker(void *unused) {
    launch("of_worker");
    return unused;
}

__attribute__((noinline)) static void launches(void) {
    pthread_t thread = 0;
    CUcontext context = NULL;
    for (int round = 0; round < 3; round++) {
        launch("of_main");
    }
    cuCtxGetCurrent(&context);
    for (int leaves = 0; leaves < 2; leaves++) {
        const uint32_t id = CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize;
        stand_in_call(CUPTI_CB_DOMAIN_DRIVER_API, id, "cuCtxSynchronize", leaves, 0);
    }
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}

static void ranges(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringW(domain, L"st\u00e9p");
    const nvtxRangeId_t id = nvtxRangeStartA("across");
    nvtxRangePushA("outer");
    nvtxDomainRangePushEx(domain, &event);
    const int depth = nvtxRangePushW(L"inner");
    nvtxMarkA("mark");
    nvtxRangePop();
    nvtxDomainRangePop(nvtxDomainCreateA("solver"));
    nvtxRangeEnd(id);
    nvtxRangePop();
    nvtxRangePushA("open");
    printf("%d\n", depth);
}

static void load_nested_launches(void) {
    static const char CUBIN[] = "ELF .text.__cudaCDP2LaunchDeviceV2";
    CUpti_ModuleResourceData module = {.cubinSize = sizeof CUBIN, .pCubin = CUBIN};
    const CUpti_ResourceData data = {.resourceDescriptor = &module};
    stand_in_announce(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &data);
}

static void create_context(void) {
    CUpti_ModuleResourceData module = {.cubinSize = sizeof "ELF .debug_line",
                                       .pCubin = "ELF .debug_line"};
    const CUpti_ResourceData data = {.context = (CUcontext)&module, .resourceDescriptor = &module};
    stand_in_announce(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &data);
    stand_in_announce(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &data);
    const int device = open("dev/nvidia-uvm", O_RDONLY);
    if (device >= 0 && mmap(NULL, 1, PROT_READ, MAP_SHARED, device, 0) == MAP_FAILED) {
        abort();
    }
}

/* A profiler of the program's own. At the exit it prints what it has seen. */
static uint8_t own_buffer[1 << 16];
static size_t own_bytes;
#define CUPTI(name) ((int (*)())dlsym(dlopen(getenv("VESPER_CUPTI"), RTLD_NOW), "cupti" #name))

static void own_request(uint8_t **buffer, size_t *size, size_t *records) {
    *buffer = own_buffer, *size = sizeof own_buffer, *records = 0;
}

static void own_complete2(uint8_t *buffer, size_t size, size_t used) {
    own_bytes += buffer == own_buffer && size == sizeof own_buffer ? used : 1 << 20;
}

static void own_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                         size_t used) {
    own_complete2(buffer, size, used);
}

static void own_summary(void) {
    uint64_t time = 0;
    CUPTI(ActivityFlushAll)(0), CUPTI(GetTimestamp)(&time);
    printf("%zu records by clock %lu\n", own_bytes / 256, time);
}

static void profile(int shares) {
    CUpti_SubscriberHandle handle = NULL;
    const size_t parameters[5] = {sizeof parameters, [4] = 1};
    const int kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    const int failed =
        shares ? CUPTI(Subscribe_v2)(&handle, abort, NULL, parameters) ||
                     CUPTI(ActivityRegisterCallbacks_v2)(handle, own_request, own_complete2) ||
                     CUPTI(ActivityEnable_v2)(handle, kind, NULL)
               : CUPTI(Subscribe)(&handle, abort, NULL) ||
                     CUPTI(ActivityRegisterCallbacks)(own_request, own_complete) ||
                     CUPTI(ActivityEnable)(kind);
    failed ? abort() : (void)atexit(own_summary);
}

/* Whether timestamps go to pinned memory, and whether each thread has its own buffer: as it is,
 * and as CUPTI tells the program. */
static void attributes(void) {
    const int pinned = CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED,
              per_thread = CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER;
    const uint8_t *all = dlsym(dlopen(getenv("VESPER_CUPTI"), RTLD_NOW), "stand_in_attributes");
    printf("%d %d, ", all[pinned], all[per_thread]);
    uint8_t told[2] = {9, 9};
    size_t size = 1;
    CUPTI(ActivityGetAttribute)(pinned, &size, &told[0]);
    CUPTI(ActivityGetAttribute)(per_thread, &size, &told[1]);
    printf("%d %d\n", told[0], told[1]);
}

/* Overwrites the agent's ring, as a stray pointer might. */
static void scribble(void) {
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (strstr(line, "vesper-ring")) {
            memset((void *)strtoul(line, NULL, 16), 0x7f, 8); // NOLINT(performance-no-int-to-ptr)
        }
    }
    fclose(maps);
}

static void obey(const char *word) {
    uint64_t start = now();
    if (strcmp(word, "clustered") == 0) {
        kernel("_Z4axpyIfEvPT_", start, start + 500, 2);
        printf("%lu\n", start);
    } else if (strcmp(word, "transfers") == 0) {
        transfers(start);
    } else if (strcmp(word, "peer") == 0) {
        peer_copy(start);
    } else if (strcmp(word, "graph") == 0 || strcmp(word, "device-graph") == 0) {
        instantiate(word[0] == 'd' ? CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH : 0);
    } else if (strcmp(word, "nested") == 0) {
        load_nested_launches();
    } else if (strcmp(word, "disorder") == 0) {
        kernel("third", start + 300, start + 400, 0);
        kernel("first", start, start + 200, 0);
        kernel("overlapping", start + 100, start + 250, 0);
    } else if (strcmp(word, "bad-times") == 0) {
        kernel("zero", 0, 0, 0);
        kernel("backward", start, start - 1, 0);
        kernel("future", start, start * 2, 0);
    } else if (strcmp(word, "early-start") == 0) {
        kernel("before", start - 2000, start - 1000, 0);
        graph = 1;
        kernel("branch", start - 100000000, start - 500, 0);
        graph = 0;
        kernel("too early", start - 100000000, start, 0);
        kernel("after", start, start + 100, 0);
    } else if (strcmp(word, "wait") == 0) {
        puts("ready");
        fflush(stdout);
        getchar();
    } else if (strcmp(word, "nap") == 0) {
        usleep(300000);
    } else if (strcmp(word, "fork") == 0) {
        if (fork() == 0) {
            launch("of_child");
            nvtxMarkA("in child");
            exit(0);
        }
        wait(NULL);
    } else if (strcmp(word, "kill") == 0) {
        raise(SIGKILL);
    } else if (strcmp(word, "_exit") == 0) {
        _exit(0);
    } else if (strcmp(word, "exec") == 0) {
        execl("/proc/self/exe", "cuda_program", "2", NULL);
    } else if (strcmp(word, "running") == 0) {
        kernel("running", start, 0, 0);
    } else if (strcmp(word, "launches") == 0) {
        launches();
    } else if (strcmp(word, "ranges") == 0) {
        ranges();
    } else if (word[0] == '+') {
        nvtxRangePushA(word + 1);
    } else if (strcmp(word, "pop") == 0) {
        nvtxRangePop();
    } else if (strcmp(word, "context") == 0) {
        create_context();
    } else if (strcmp(word, "profile") == 0 || strcmp(word, "share") == 0) {
        profile(word[0] == 's');
    } else if (strcmp(word, "attributes") == 0) {
        attributes();
    } else if (strcmp(word, "scribble") == 0) {
        scribble();
    }
    for (long left = strtol(word, NULL, 10); left > 0; left--) {
        start = now();
        kernel("plain", start, start + 1, 0);
    }
}

/* CUDA starts first, unless the first word is `first`: then after the word that follows that. */
int main(int argc, char **argv) {
    const int start = argc > 1 && strcmp(argv[1], "first") == 0 ? 3 : 1;
    for (int index = 1; index < argc; index++) {
        if (index == start) {
            cuInit(0);
        }
        obey(argv[index]);
    }
    return 0;
}
