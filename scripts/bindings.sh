#!/usr/bin/env bash
# Regenerates the committed bindings. Needs bindgen-cli, libclang and libotf2's headers.
#
#   scripts/bindings.sh CUDA_INCLUDE_DIR
#
# The CUDA headers are those of release 13.0: a toolkit's, or those of the wheels
# nvidia-cuda-{cupti,runtime,crt,sanitizer-api}.
set -euo pipefail
cuda=${1:?usage: scripts/bindings.sh CUDA_INCLUDE_DIR}
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

any() { (IFS='|' && echo "($*)"); }

# generate OUTPUT 'HEADER...' BINDGEN_OPTION...
generate() {
    local output=$1 header
    for header in $2; do echo "#include <$header>"; done >"$work/all.hpp"
    shift 2
    bindgen "$work/all.hpp" -o "$output" --no-doc-comments --no-layout-tests \
        --no-prepend-enum-name --with-derive-default --no-derive-debug --merge-extern-blocks \
        --rust-edition 2024 --rust-target 1.85 --wrap-unsafe-ops "$@" -- -x c++ -I "$cuda" -I .
}

generate otf2-sys/src/bindings.rs otf2/otf2.h \
    --allowlist-function "OTF2_$(any \
        'Archive_(Open|Close)(EvtFiles|DefFiles)?' \
        'Archive_(Get|Close)(Evt|Def|GlobalDef)Writer' \
        'Archive_Set(Creator|MachineName|Property|DefChunkSize)' \
        'Archive_Set(Flush|Memory|Locking|SerialCollective)Callbacks' \
        'AttributeList_(New|Delete|AddAttribute|GetNumberOfElements|GetAttributeByIndex)' \
        'Error_(GetDescription|RegisterCallback)' \
        'EvtWriter_(CallingContext(Enter|Leave|Sample)|Thread(Begin|End)|Metric|Enter|Leave)' \
        'Reader_(Open|Close)(EvtFiles|DefFiles)?' \
        'Reader_(Get|Close)(Evt|Def|GlobalDef)Reader' \
        'Reader_Get(ChunkSize|Creator|Property|PropertyNames|NumberOfGlobalDefinitions)' \
        'Reader_(SetSerialCollectiveCallbacks|SelectLocation|Register(Evt|GlobalDef)Callbacks)' \
        'EvtReader_Seek' \
        'Reader_Read(LocalEvents|All(Local|Global)Definitions)' \
        '(Evt|GlobalDef)ReaderCallbacks_(New|Delete)' \
        'EvtReaderCallbacks_Set(Enter|Leave|CallingContext.*|Metric|MeasurementOnOff|IoOperation(Begin|Complete))Callback' \
        'GlobalDefReaderCallbacks_Set(ClockProperties|String|Attribute|SystemTreeNode(Property)?)Callback' \
        'GlobalDefReaderCallbacks_Set(Location(Group)?(Property)?|Region|Group|Metric(Member|Class|Instance))Callback' \
        'GlobalDefReaderCallbacks_Set(SourceCodeLocation|CallingContext.*|InterruptGenerator)Callback' \
        'GlobalDefWriter_Write(ClockProperties|String|Attribute|SystemTreeNode.*|Location|LocationProperty|LocationGroup)' \
        'EvtWriter_Io(Operation(Begin|Issued|Complete)|(Create|Destroy|Duplicate)Handle|Seek)' \
        'EvtWriter_Mpi(I?[sS]end|I?[rR]ecv|IsendComplete|IrecvRequest|Request(Test|Cancelled)|Collective(Begin|End))' \
        'EvtReaderCallbacks_SetMpi(I?[sS]end|I?[rR]ecv|IsendComplete|IrecvRequest|Request(Test|Cancelled)|CollectiveEnd)Callback' \
        'Evt(Writer_|ReaderCallbacks_Set)NonBlockingCollective(Request|Complete)(Callback)?' \
        'GlobalDefWriter_Write(Io.*|LocationGroupProperty)' \
        'GlobalDefReaderCallbacks_Set(SystemTreeNodeDomain|Comm)Callback' \
        'GlobalDefReaderCallbacks_SetIo(Paradigm|RegularFile|Handle|PreCreatedHandleState)Callback' \
        'DefReaderCallbacks_(New|Delete|Set(MappingTable|ClockOffset)Callback)' \
        'Reader_(RegisterDefCallbacks|GetNumberOfLocations)' \
        'DefWriter_Write(MappingTable|ClockOffset)' 'IdMap_(CreateFromUint32Array|Traverse|Free)' \
        'GlobalDefWriter_Write(Region|Group|Comm|Metric(Member|Class|Instance))' \
        'GlobalDefWriter_Write(SourceCodeLocation|CallingContext.*|InterruptGenerator)')" \
    --allowlist-type "OTF2_$(any Base CollectiveOp Compression GroupFlag 'Io.*' FileMode FileSubstrate FlushType GroupType \
        InterruptGeneratorMode LocationGroupType LocationType MetricMode MetricOccurrence \
        MappingType MeasurementMode MetricScope MetricType Paradigm RecorderKind RegionRole SystemTreeDomain Type)_enum"

generate cupti-sys/src/bindings/cupti.rs \
    'cupti.h cupti_target.h cupti_profiler_target.h cupti_profiler_host.h cupti_pmsampling.h
    cupti_pcsampling.h' \
    --dynamic-loading Cupti \
    --allowlist-function "cupti$(any GetVersion GetResultString DeviceGetChipName \
        'Activity(Enable|Disable|FlushAll|GetNextRecord|GetNumDroppedRecords|[GS]etAttribute)' \
        'ActivityRegister(Callbacks|TimestampCallback)' ActivityConfigureUnifiedMemoryCounter \
        Finalize \
        Subscribe Unsubscribe 'Enable(Domain|Callback)' GetCallbackName GetDeviceId GetCubinCrc \
        GetSassToSourceCorrelation 'PCSampling(Enable|Disable|SetConfigurationAttribute|Get(Data|(Num)?StallReasons))' \
        'ProfilerHostGet(BaseMetrics|SubMetrics|MetricProperties)' \
        'ProfilerInitialize' 'PmSampling(Enable|Disable|Start|Stop|SetConfig|DecodeData)' \
        'PmSampling(GetCounter(Availability|DataSize|DataInfo)|CounterData(ImageInitialize|GetSampleInfo))' \
        'ProfilerHost(Initialize|Deinitialize|ConfigAddMetrics|GetConfigImage(Size)?)' \
        'ProfilerHost(GetNumOfPasses|EvaluateToGpuValues)')" \
    --allowlist-type "CUpti_Activity$(any Kernel9 Memcpy5 MemcpyPtoP4 Memset4 MemcpyKind MemoryKind Flag \
        GraphTrace UnifiedMemoryCounter2)" \
    --allowlist-type "CUpti_$(any CallbackData CallbackIdResource ResourceData ModuleResourceData PCSamplingData)"

generate cupti-sys/src/bindings/driver.rs cupti-sys/driver.h \
    --dynamic-loading Driver \
    --allowlist-function "cu$(any Init DriverGetVersion GetErrorName \
        'DeviceGet(Count|Uuid|Attribute|DevResource)?' 'DevicePrimaryCtx(Retain|Release_v2)' \
        'Ctx((Get|Set)Current|(Push|Pop)Current_v2|GetDevice|GetDevResource|RecordEvent|FromGreenCtx)' \
        DevSmResourceSplitByCount DevResourceGenerateDesc 'GreenCtx(Create|Destroy|StreamCreate)' \
        'Stream(CreateWithPriority|Destroy_v2|Synchronize|WaitEvent|GetId|GetCtx|IsCapturing)' \
        'Event(Create|Destroy_v2|Record|Query)' ThreadExchangeStreamCaptureMode \
        'Mem(Alloc_v2|AllocHost_v2|FreeHost|cpyDtoHAsync_v2|setD8Async)' \
        'Module(LoadData|Unload|GetFunction)' 'Func(Load|GetModule|GetName|GetAttribute)' \
        KernelGetFunction OccupancyMaxActiveBlocksPerMultiprocessor 'LaunchKernel(Ex)?' \
        'Graph(GetNodes|NodeGetType|KernelNodeGetParams_v2|ChildGraphNodeGetGraph)')" \
    --allowlist-type "$(any CUdevSmResourceSplit_flags CUgreenCtxCreate_flags 'CU(stream|event)_flags' \
        'cuLaunchKernel(Ex)?_params' 'CU(library|graphExec|memoryPool)')"

generate cupti-sys/src/bindings/sanitizer.rs sanitizer.h \
    --dynamic-loading Sanitizer \
    --blocklist-type 'CU.*' --raw-line 'use super::driver::*;' \
    --allowlist-function "sanitizer$(any GetResultString Subscribe 'Enable(Domain|Callback)' \
        AddPatches 'Patch(Instructions|Module)' UnpatchModule SetLaunchCallbackData)" \
    --allowlist-type "Sanitizer_$(any 'Callb?ackId(Resource|Launch|Graphs|Memcpy|Memset)' \
        '(Callback|Launch|GraphNodeLaunch|ResourceMemory|ResourceContext|ResourceModule|Memcpy|Memset)Data')"
