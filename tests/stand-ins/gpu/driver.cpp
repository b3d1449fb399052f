// The driver's contexts, streams, memory, launches and graphs. `../driver.c` has its devices.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>
#include <thread>

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>

#include "../driver.h"
#include "gpu.h"
// It needs types that `sanitizer.h` makes up.
#include <generated_cuda_meta.h>

struct CUevent_st {
    uint64_t time;
};

void (*tell_sanitizer)(Sanitizer_CallbackDomain, uint32_t, const void *) = [](auto...) {};

namespace {

CUcontext primaries[2];
thread_local CUcontext contexts[8];
thread_local CUcontext *current = contexts;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
std::atomic<int> captures;
std::atomic<uint64_t> stream_ids{13}, grid_ids{1};

// A call that CUPTI and the Sanitizer see.
template <typename Work>
CUresult observed(uint32_t id, const char *name, const void *arguments, Work work) {
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData cupti{CUPTI_API_ENTER, name, arguments, &result};
    Sanitizer_CallbackData sanitizer{SANITIZER_API_ENTER, name, arguments, &result};
    stand_in_announce(CUPTI_CB_DOMAIN_DRIVER_API, id, &cupti);
    tell_sanitizer(SANITIZER_CB_DOMAIN_DRIVER_API, id, &sanitizer);
    result = work();
    cupti.callbackSite = CUPTI_API_EXIT, sanitizer.callbackSite = SANITIZER_API_EXIT;
    stand_in_announce(CUPTI_CB_DOMAIN_DRIVER_API, id, &cupti);
    tell_sanitizer(SANITIZER_CB_DOMAIN_DRIVER_API, id, &sanitizer);
    return result;
}

CUstream resolve(CUstream stream) { return stream ? stream : &(*current)->default_stream; }

void wait_until(const uint64_t &time) {
    require(captures == 0 || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,
            "no waiting during a capture");
    for (std::unique_lock guard(device_lock); device_time() < time; guard.lock()) {
        guard.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
}

Sanitizer_LaunchData describe(Kernel &kernel, CUstream stream) {
    const CUlaunchConfig &config = kernel.config;
    const unsigned has_clusters = kernel.cluster > 1;
    kernel.grid_id = grid_ids++;
    Sanitizer_LaunchData data{
        stream->context, stream, {}, kernel.function->module, kernel.function};
    data.gridDim_x = config.gridDimX, data.gridDim_y = config.gridDimY;
    data.gridDim_z = config.gridDimZ, data.blockDim_x = config.blockDimX;
    data.blockDim_y = config.blockDimY, data.blockDim_z = config.blockDimZ;
    data.clusterDim_x = has_clusters * kernel.cluster;
    data.clusterDim_y = data.clusterDim_z = has_clusters;
    data.gridId = kernel.grid_id, data.hLaunch = reinterpret_cast<Sanitizer_LaunchHandle>(&kernel);
    return data;
}

CUresult launch(const CUlaunchConfig &config, CUfunction function, void **arguments) {
    const bool is_vespers = function->name.rfind("vesper_", 0) == 0;
    Kernel kernel{function, config, config.numAttrs ? config.attrs->value.clusterDim.x : 1,
                  *static_cast<void **>(arguments[0]),
                  is_vespers ? 0 : *static_cast<unsigned *>(arguments[1])};
    CUstream stream = resolve(config.hStream);
    if (config.blockDimX > 1024) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (is_vespers && stream == resolve(nullptr) && fails("stamp")) {
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    }
    if (stream->capture) {
        stream->capture->kernels.push_back(kernel);
        return CUDA_SUCCESS;
    }
    const Sanitizer_LaunchData data = describe(kernel, stream);
    tell_sanitizer(SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CBID_LAUNCH_BEGIN, &data);
    // CUPTI learns only that it was launched.
    CUpti_ActivityKernel10 record{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    record.name = function->name.c_str(), record.start = record.end = device_time() - CLOCK_LEAD;
    stand_in_submit(&record, sizeof record);
    const std::lock_guard guard(device_lock);
    run(kernel, stream);
    return CUDA_SUCCESS;
}

void tell_of_context(uint32_t id, CUdevice device) {
    const Sanitizer_ResourceContextData data{primaries[device], device};
    tell_sanitizer(SANITIZER_CB_DOMAIN_RESOURCE, id, &data);
}

CUdevResource sm_resource(unsigned count, unsigned tpc = 0) {
    CUdevResource resource{CU_DEV_RESOURCE_TYPE_SM};
    resource.sm.smCount = count, resource._internal_padding[0] = tpc;
    return resource;
}

} // namespace

#define OBSERVED(name, arguments, ...)                                                             \
    observed(CUPTI_DRIVER_TRACE_CBID_##name, #name, arguments, [&]() -> CUresult { __VA_ARGS__; })

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    if (!primaries[dev]) {
        primaries[dev] = new CUctx_st{dev, std::vector<unsigned>(SMS)};
        std::iota(primaries[dev]->sms.begin(), primaries[dev]->sms.end(), 0);
        tell_of_context(SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED, dev);
    }
    *pctx = primaries[dev];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev) {
    return OBSERVED(cuDevicePrimaryCtxReset_v2, &dev, {
        tell_of_context(SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, dev);
        const std::lock_guard guard(device_lock);
        catch_up();
        allocations.clear(), primaries[dev] = *current = nullptr;
        return CUDA_SUCCESS;
    });
}

CUresult cuModuleUnload(CUmodule hmod) {
    return OBSERVED(cuModuleUnload, &hmod, {
        Sanitizer_ResourceModuleData data{};
        data.module = hmod;
        tell_sanitizer(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
                       &data);
        const std::lock_guard guard(device_lock);
        hmod->is_unloaded = true;
        return CUDA_SUCCESS;
    });
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    if (fails("memory")) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    const std::lock_guard guard(device_lock);
    *dptr = reinterpret_cast<CUdeviceptr>(memset(new char[bytesize], 0x55, bytesize));
    allocations[*dptr] = bytesize;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
    Sanitizer_MemcpyData data{*current, nullptr, resolve(nullptr)};
    data.size = ByteCount, data.direction = SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_HOST;
    tell_sanitizer(SANITIZER_CB_DOMAIN_MEMCPY, SANITIZER_CBID_MEMCPY_STARTING, &data);
    return cuMemcpyDtoHAsync(dstHost, srcDevice, ByteCount, nullptr);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams, void **) {
    const cuLaunchKernel_params all{f,         gridDimX,  gridDimY,       gridDimZ, blockDimX,
                                    blockDimY, blockDimZ, sharedMemBytes, hStream,  kernelParams};
    const CUlaunchConfig config{gridDimX,  gridDimY,  gridDimZ,       blockDimX,
                                blockDimY, blockDimZ, sharedMemBytes, hStream};
    return OBSERVED(cuLaunchKernel, &all, return launch(config, f, kernelParams));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **) {
    const cuLaunchKernelEx_params all{config, f, kernelParams};
    return OBSERVED(cuLaunchKernelEx, &all, return launch(*config, f, kernelParams));
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long) {
    const cuGraphInstantiateWithFlags_params all{phGraphExec, hGraph};
    return OBSERVED(cuGraphInstantiateWithFlags, &all, {
        for (const Kernel &kernel : hGraph->kernels) {
            kernel.function->module->is_in_graph = true;
        }
        *phGraphExec = reinterpret_cast<CUgraphExec>(hGraph);
        return CUDA_SUCCESS;
    });
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    const cuGraphLaunch_params all{hGraphExec, hStream};
    return OBSERVED(cuGraphLaunch, &all, {
        // The kernels of one launch have grid ids in a row.
        // A node keeps what its probes got at an earlier launch.
        std::vector<Kernel> &kernels = reinterpret_cast<CUgraph>(hGraphExec)->kernels;
        uint64_t grid_id = grid_ids.fetch_add(kernels.size());
        for (Kernel &kernel : kernels) {
            Sanitizer_GraphNodeLaunchData node{hGraphExec, 0, nullptr, CU_GRAPH_NODE_TYPE_KERNEL};
            node.launchData = describe(kernel, resolve(hStream));
            node.launchData.gridId = kernel.grid_id = grid_id++;
            tell_sanitizer(SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN,
                           &node);
            const std::lock_guard guard(device_lock);
            run(kernel, resolve(hStream));
        }
        return CUDA_SUCCESS;
    });
}

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes) {
    *numNodes = hGraph->kernels.size();
    for (size_t index = 0; nodes && index < *numNodes; index++) {
        nodes[index] = reinterpret_cast<CUgraphNode>(&hGraph->kernels[index]);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode hNode, CUDA_KERNEL_NODE_PARAMS *nodeParams) {
    const Kernel &kernel = *reinterpret_cast<Kernel *>(hNode);
    const CUlaunchConfig &it = kernel.config;
    *nodeParams = {kernel.function, it.gridDimX,  it.gridDimY,  it.gridDimZ,
                   it.blockDimX,    it.blockDimY, it.blockDimZ, it.sharedMemBytes};
    return CUDA_SUCCESS;
}

// Like the real one, it hands out the TPCs in an order of its own.
CUresult cuDevSmResourceSplitByCount(CUdevResource *result, unsigned *nbGroups,
                                     const CUdevResource *, CUdevResource *, unsigned, unsigned) {
    for (unsigned part = 0; part < *nbGroups; part++) {
        result[part] = sm_resource(2, (part * 7 + 3) % (SMS / 2));
    }
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *phDesc, CUdevResource *resources,
                                   unsigned nbResources) {
    auto *sms = new std::vector<unsigned>;
    for (unsigned index = 0; index < nbResources * 2; index++) {
        sms->push_back(resources[index / 2]._internal_padding[0] * 2 + index % 2);
    }
    *phDesc = reinterpret_cast<CUdevResourceDesc>(sms);
    return CUDA_SUCCESS;
}

#define DOES(...)                                                                                  \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return CUDA_SUCCESS;                                                                       \
    }
#define ON_DEVICE(...) DOES(const std::lock_guard guard(device_lock); catch_up(); __VA_ARGS__)
#define SEEN(name, arguments, ...)                                                                 \
    { return OBSERVED(name, arguments, __VA_ARGS__; return CUDA_SUCCESS); }

// NOLINTBEGIN(performance-no-int-to-ptr)
// clang-format off
CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice) DOES(*pi = attrib == CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)
CUresult cuDevicePrimaryCtxRelease(CUdevice) DOES()
CUresult cuCtxGetCurrent(CUcontext *pctx) DOES(*pctx = *current)
CUresult cuCtxSetCurrent(CUcontext ctx) DOES(*current = ctx)
CUresult cuCtxPushCurrent(CUcontext ctx) DOES(*++current = ctx)
CUresult cuCtxPopCurrent(CUcontext *pctx) DOES(*pctx = *current--)
CUresult cuCtxGetDevice(CUdevice *device) { return *current ? *device = (*current)->device, CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }
CUresult cuCtxSynchronize() DOES(wait_until(idle_at))

CUresult cuModuleLoadData(CUmodule *module, const void *) DOES(*module = new CUmod_st)
CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) DOES(*hfunc = new CUfunc_st{name, hmod})
CUresult cuFuncLoad(CUfunction) DOES()
CUresult cuFuncGetModule(CUmodule *hmod, CUfunction hfunc) DOES(*hmod = hfunc->module)
CUresult cuFuncGetName(const char **name, CUfunction hfunc) DOES(*name = hfunc->name.c_str())
CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction) DOES(*pi = attrib == CU_FUNC_ATTRIBUTE_NUM_REGS ? 40 : 0)
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, CUfunction, int blockSize, size_t dynamicSMemSize) DOES(*numBlocks = int(blocks_per_sm(blockSize, dynamicSMemSize)))

CUresult cuMemAllocHost(void **pp, size_t bytesize) DOES(*pp = malloc(bytesize))
CUresult cuMemFreeHost(void *p) DOES(free(p))
CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream) ON_DEVICE(memset(reinterpret_cast<void *>(dstDevice), uc, N))
CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream) ON_DEVICE(memcpy(dstHost, reinterpret_cast<void *>(srcDevice), ByteCount))

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned, int) SEEN(cuStreamCreateWithPriority, &phStream, *phStream = new CUstream_st{*current, stream_ids++})
CUresult cuStreamDestroy(CUstream hStream) DOES(delete hStream)
CUresult cuStreamGetId(CUstream hStream, unsigned long long *streamId) DOES(*streamId = resolve(hStream)->id)
CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx) DOES(*pctx = resolve(hStream)->context)
CUresult cuStreamSynchronize(CUstream hStream) DOES(wait_until(resolve(hStream)->free_at))
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned) ON_DEVICE(hStream->free_at = std::max(hStream->free_at, hEvent->time))
CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode) SEEN(cuStreamBeginCapture_v2, &hStream, hStream->capture = new CUgraph_st, captures++)
CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) SEEN(cuStreamEndCapture, &hStream, *phGraph = hStream->capture, hStream->capture = nullptr, captures--)
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) DOES(std::swap(*mode, capture_mode))
CUresult cuGraphNodeGetType(CUgraphNode hNode, CUgraphNodeType *type) DOES(*type = reinterpret_cast<Kernel *>(hNode)->is_conditional ? CU_GRAPH_NODE_TYPE_CONDITIONAL : CU_GRAPH_NODE_TYPE_KERNEL)

CUresult cuEventCreate(CUevent *phEvent, unsigned) DOES(*phEvent = new CUevent_st{})
CUresult cuEventDestroy(CUevent hEvent) DOES(delete hEvent)
CUresult cuEventRecord(CUevent hEvent, CUstream hStream) ON_DEVICE(hEvent->time = resolve(hStream)->free_at)
CUresult cuCtxRecordEvent(CUcontext, CUevent hEvent) ON_DEVICE(require(captures == 0, "no event of a context that captures"), hEvent->time = idle_at)
CUresult cuEventQuery(CUevent hEvent) { return hEvent->time <= device_time() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }

CUresult cuDeviceGetDevResource(CUdevice, CUdevResource *resource, CUdevResourceType) DOES(*resource = sm_resource(SMS))
CUresult cuCtxGetDevResource(CUcontext hCtx, CUdevResource *resource, CUdevResourceType) DOES(*resource = sm_resource(hCtx->sms.size()))
CUresult cuGreenCtxCreate(CUgreenCtx *phCtx, CUdevResourceDesc desc, CUdevice dev, unsigned) DOES(*phCtx = reinterpret_cast<CUgreenCtx>(new CUctx_st{dev, *reinterpret_cast<std::vector<unsigned> *>(desc)}))
CUresult cuGreenCtxDestroy(CUgreenCtx hCtx) DOES(delete reinterpret_cast<CUcontext>(hCtx))
CUresult cuCtxFromGreenCtx(CUcontext *pContext, CUgreenCtx hCtx) DOES(*pContext = reinterpret_cast<CUcontext>(hCtx))
CUresult cuGreenCtxStreamCreate(CUstream *phStream, CUgreenCtx greenCtx, unsigned, int) DOES(*phStream = new CUstream_st{reinterpret_cast<CUcontext>(greenCtx), stream_ids++})
    // clang-format on
    // NOLINTEND(performance-no-int-to-ptr)
