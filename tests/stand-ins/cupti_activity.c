/* Stands in for CUPTI's callbacks and activity buffers. STAND_IN_CUPTI_VERSION changes the version
 * that it tells. Like the real one, it serves one client unless all use the second interface, and
 * keeps a buffer for as long as a record in it has no end. It aborts where the real one can crash:
 * if each thread has its own buffer and a background thread flushes, or if that attribute changes
 * while it records. */
#define _GNU_SOURCE
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

/* Every record takes this much of a buffer. */
enum { SLOT = 256, IDS = 1024, MOST_HELD = 64 };
enum { PER_THREAD = CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER };

typedef void (*Complete2)(uint8_t *buffer, size_t size, size_t used, void *info);

typedef struct {
    uint8_t *bytes;
    size_t capacity, used, max_records;
    int is_unfinished;
} Buffer;

struct CUpti_Subscriber_st {
    CUpti_CallbackFunc callback;
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    Complete2 complete2;
    CUpti_TimestampCallbackFunc timestamp;
    char kinds[CUPTI_ACTIVITY_KIND_COUNT], callbacks[CUPTI_CB_DOMAIN_SIZE][IDS];
    Buffer buffer, held[MOST_HELD];
    int held_count;
};
typedef struct CUpti_Subscriber_st Client;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The first interface knows only the first. */
static Client clients[2];
static uint8_t is_shared;
/* The last byte set for each attribute. They outlast cuptiFinalize. */
uint8_t stand_in_attributes[32] = {[PER_THREAD] = 1};

/* Like the real one, it holds no address in the driver until it is used. */
static void *volatile driver_table;
#define DRIVER(name) (*(typeof(name) *)(driver_table = dlsym(RTLD_DEFAULT, #name)))

static void hand_back(Client *client, Buffer buffer) {
    if (client->complete2) {
        client->complete2(buffer.bytes, buffer.capacity, buffer.used, NULL);
    } else {
        client->complete(NULL, 0, buffer.bytes, buffer.capacity, buffer.used);
    }
}

static void close_buffer(Client *client) {
    if (client->buffer.is_unfinished && client->held_count < MOST_HELD) {
        client->held[client->held_count++] = client->buffer;
    } else if (client->buffer.bytes) {
        hand_back(client, client->buffer);
    }
    client->buffer = (Buffer){0};
}

static void listen(const void *record, size_t size) {
    const CUpti_ActivityKernel9 *kernel = record;
    pthread_mutex_lock(&lock);
    for (Client *client = clients; client < clients + 2; client++) {
        Buffer *buffer = &client->buffer;
        if (!client->kinds[kernel->kind] || !client->request) {
            continue;
        }
        if (!buffer->bytes) {
            client->request(&buffer->bytes, &buffer->capacity, &buffer->max_records);
        }
        memcpy(buffer->bytes + buffer->used, record, size);
        buffer->used += SLOT;
        buffer->is_unfinished |=
            kernel->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel->start && !kernel->end;
        if (buffer->used + SLOT > buffer->capacity || buffer->used == buffer->max_records * SLOT) {
            close_buffer(client);
        }
    }
    pthread_mutex_unlock(&lock);
}

static void announce(uint32_t domain, uint32_t id, const void *data) {
    for (Client *client = clients; client < clients + 2; client++) {
        if (client->callback && client->callbacks[domain][id]) {
            client->callback(NULL, domain, id, data);
        }
    }
}

static CUptiResult subscribe(Client *client, CUpti_SubscriberHandle *handle,
                             CUpti_CallbackFunc callback) {
    if (client->callback) {
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }
    DRIVER(stand_in_subscriber) = announce, client->callback = callback, *handle = client;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    const char *other = getenv("STAND_IN_CUPTI_VERSION");
    *version = other ? strtoul(other, NULL, 10) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

#define NAMED(name) [CUPTI_DRIVER_TRACE_CBID_##name] = #name

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name) {
    static const char *const DRIVER_NAMES[IDS] = {
        NAMED(cuLaunchKernel),   NAMED(cuGraphInstantiateWithFlags),
        NAMED(cuCtxSynchronize), NAMED(cuMemAlloc_v2),
        NAMED(cuMemFree_v2),     NAMED(cuMemAllocManaged),
        NAMED(cuProfilerStart),  NAMED(cuProfilerStop),
    };
    const int is_launch = cbid == CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
    *name = is_launch ? "cudaLaunchKernel_v7000" : NULL;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        *name = cbid < IDS ? DRIVER_NAMES[cbid] : NULL;
    }
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size,
                                      void *value) {
    const int is_recording =
        clients->buffer.bytes || memchr(clients->kinds, 1, sizeof clients->kinds);
    if ((int)attribute == PER_THREAD && is_recording) {
        abort();
    }
    stand_in_attributes[attribute] = *(uint8_t *)value;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    if (stand_in_attributes[PER_THREAD] && gettid() != getpid()) {
        abort();
    }
    pthread_mutex_lock(&lock);
    for (Client *client = clients; client < clients + 2; client++) {
        if (flag || !client->buffer.is_unfinished) {
            close_buffer(client);
        }
        while (flag && client->held_count > 0) {
            hand_back(client, client->held[--client->held_count]);
        }
    }
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t size, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + SLOT : records;
    *record = (CUpti_Activity *)next;
    return next < records + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

#define DOES(...)                                                                                  \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return CUPTI_SUCCESS;                                                                      \
    }

// clang-format off
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) { return subscribe(clients, handle, callback); }
CUptiResult cuptiUnsubscribe(Client *client) DOES(client->callback = NULL, memset(client->callbacks, 0, sizeof client->callbacks))
CUptiResult cuptiFinalize(void) DOES(memset(clients, 0, sizeof clients))
CUptiResult cuptiEnableDomain(uint32_t enable, Client *client, CUpti_CallbackDomain domain) DOES(memset(client->callbacks[domain], (int)enable, IDS))
CUptiResult cuptiEnableCallback(uint32_t enable, Client *client, CUpti_CallbackDomain domain, CUpti_CallbackId cbid) DOES(client->callbacks[domain][cbid] = (char)enable)
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) DOES(clients->timestamp = callback)
CUptiResult cuptiGetTimestamp(uint64_t *timestamp) DOES(*timestamp = clients->timestamp ? clients->timestamp() : 1)
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) DOES(clients->request = request, clients->complete = complete, DRIVER(stand_in_listener) = listen)
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) DOES(clients->kinds[kind] = 1)
CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value) DOES(*(uint8_t *)value = stand_in_attributes[attribute])
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) DOES(getenv("STAND_IN_PC_TAKEN") ? abort() : (void)(clients->kinds[kind] = 0))
CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *config, uint32_t count) DOES()
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) DOES(*dropped = 0)

/* The second interface, as CUDA 13.3 has it. Whether a client shares is the byte after four words. */
CUptiResult subscribe2(Client **handle, CUpti_CallbackFunc callback, void *data, const uint8_t *parameters) __asm__("cuptiSubscribe_v2");
CUptiResult subscribe2(Client **handle, CUpti_CallbackFunc callback, void *data, const uint8_t *parameters) {
    const CUptiResult result = subscribe(&clients[is_shared && parameters[32]], handle, callback);
    is_shared |= result == CUPTI_SUCCESS && parameters[32];
    return result;
}
CUptiResult cuptiActivityGetAttribute_v2(Client *client, int attribute, size_t *size, uint8_t *value) DOES(*value = attribute == 12 && is_shared)
CUptiResult cuptiActivitySetAttribute_v2(Client *client, int attribute, size_t *size, CUpti_TimestampCallbackFunc *value) DOES(client->timestamp = attribute == 22 ? *value : NULL)
CUptiResult cuptiActivityRegisterCallbacks_v2(Client *client, CUpti_BuffersCallbackRequestFunc request, Complete2 complete) DOES(client->request = request, client->complete2 = complete, DRIVER(stand_in_listener) = listen)
CUptiResult cuptiActivityEnable_v2(Client *client, CUpti_ActivityKind kind, void *fields) DOES(client->kinds[kind] = 1)
CUptiResult cuptiActivityDisable_v2(Client *client, CUpti_ActivityKind kind, void *fields) DOES(client->kinds[kind] = 0)
CUptiResult cuptiActivityGetNumDroppedRecords_v2(Client *client, CUcontext context, uint32_t stream, size_t *dropped) DOES(*dropped = 0)
CUptiResult cuptiActivityGetNextRecord_v2(Client *client, uint8_t *records, size_t size, CUpti_Activity **record) { return cuptiActivityGetNextRecord(records, size, record); }
// clang-format on
