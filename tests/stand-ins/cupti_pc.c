/* Stands in for CUPTI's PC sampling. A context has one kernel, `chase`, whose cubin's checksum is
 * its length. The instruction at offset 16 n is on line 10 + n / 2. The first five readouts, and
 * the end, each find 100 samples waiting for memory at offsets 0 and 16, and 50 issuing at 32.
 * With STAND_IN_PC_TAKEN set, another process has the counters. As with a real GPU, that shows only
 * in the readouts, and cuptiActivityDisable then crashes. With STAND_IN_PC_NAMELESS set, the last
 * instruction has no name, which is copied all the same, as by CUPTI 13.0. */
#include <cupti_pcsampling.h>
#include <cupti_version.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static const char *const STALLS[] = {
    "smsp__pcsamp_sample_count",
    "smsp__pcsamp_warps_issue_stalled_long_scoreboard",
    "smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued",
    "smsp__pcsamp_warps_issue_stalled_selected",
};
static CUpti_PCSamplingData *rest;
static int readouts;
static const char *volatile no_name;

static void fill(CUpti_PCSamplingData *data) {
    uint32_t version = 0;
    cuptiGetVersion(&version);
    /* CUDA 12.4 added that field. */
    const size_t size = version < 22 ? offsetof(CUpti_PCSamplingPCData, correlationId)
                                     : sizeof(CUpti_PCSamplingPCData);
    data->totalNumPcs = 3;
    for (size_t index = 0; index < 3; index++) {
        CUpti_PCSamplingPCData *at = (void *)((char *)data->pPcData + index * size);
        at->cubinCrc = sizeof "ELF .debug_line", at->pcOffset = 16 * index;
        at->functionName = "_Z5chasePi", at->stallReasonCount = 2;
        at->stallReason[0] = index < 2 ? (CUpti_PCSamplingStallReason){101, 100}
                                       : (CUpti_PCSamplingStallReason){103, 50};
        at->stallReason[1] = (CUpti_PCSamplingStallReason){102, 7};
        if (index == 2 && getenv("STAND_IN_PC_NAMELESS")) {
            at->functionName = strdup(no_name);
        }
    }
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *pParams) {
    for (uint32_t index = 0; index < pParams->numStallReasons; index++) {
        pParams->stallReasonIndex[index] = 100 + index;
        memcpy(pParams->stallReasons[index], STALLS[index], strlen(STALLS[index]) + 1);
    }
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *pParams) {
    for (size_t index = 0; index < pParams->numAttributes; index++) {
        const CUpti_PCSamplingConfigurationInfo *info =
            &pParams->pPCSamplingConfigurationInfo[index];
        if (info->attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER) {
            rest = info->attributeData.samplingDataBufferData.samplingDataBuffer;
        }
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetSassToSourceCorrelation(CUpti_GetSassToSourceCorrelationParams *pParams) {
    pParams->lineNumber = 10 + pParams->pcOffset / 32;
    pParams->dirName = strdup("/src"), pParams->fileName = strdup("chase.cu");
    return CUPTI_SUCCESS;
}

// Defines a function that checks the size of its parameters `p`, and then runs the body.
#define FUNCTION(name, ...)                                                                        \
    CUptiResult cupti##name(CUpti_##name##Params *p) {                                             \
        if (p->size != CUpti_##name##ParamsSize) {                                                 \
            return CUPTI_ERROR_INVALID_PARAMETER;                                                  \
        }                                                                                          \
        __VA_ARGS__;                                                                               \
        return CUPTI_SUCCESS;                                                                      \
    }

// clang-format off
#define UNLESS_TAKEN if (getenv("STAND_IN_PC_TAKEN")) { return CUPTI_ERROR_UNKNOWN; }
FUNCTION(PCSamplingEnable)
FUNCTION(PCSamplingDisable, UNLESS_TAKEN fill(rest))
FUNCTION(PCSamplingGetNumStallReasons, *p->numStallReasons = 4)
FUNCTION(PCSamplingGetData, UNLESS_TAKEN if (readouts++ < 5) { fill(p->pcSamplingData); })
FUNCTION(GetCubinCrc, p->cubinCrc = p->cubinSize)
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) { *device = 0; return CUPTI_SUCCESS; }
// clang-format on
