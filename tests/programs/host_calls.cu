// host_calls MODE: asks CUDA for things whose answers are known. The modes are in `main`.
#include <cstring>
#include <string>
#include <vector>

#include <nvtx3/nvToolsExt.h>

#include "gpu.cuh"

#define NAMED extern "C" __attribute__((noinline, optimize("no-optimize-sibling-calls")))

// NVIDIA's wheels lack the header of these two.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

constexpr size_t MIB = 1 << 20;

extern "C" __global__ void spin(unsigned microseconds) { spin_for(microseconds); }

extern "C" __global__ void touch(char *memory) { memory[blockIdx.x * size_t{4096}]++; }

template <int VALUES> __global__ void hoard(float *memory) {
    float values[VALUES];
#pragma unroll
    for (int index = 0; index < VALUES; index++) {
        values[index] = static_cast<volatile float *>(memory)[index];
    }
#pragma unroll
    for (int index = 0; index < VALUES; index++) {
        static_cast<volatile float *>(memory)[index] = values[VALUES - 1 - index];
    }
}

NAMED void *hold_large() {
    void *memory = nullptr;
    CHECK(cudaMalloc(&memory, 300 * MIB))
    return memory;
}

NAMED void *hold_small() {
    void *memory = nullptr;
    CHECK(cudaMallocAsync(&memory, 20 * MIB, nullptr))
    return memory;
}

// The peak is 340 MiB, and 20 MiB are never freed.
static void memory() {
    void *large = hold_large(), *small = hold_small(), *pinned = nullptr;
    hold_small();
    CHECK(cudaFree(large))
    CHECK(cudaFreeAsync(small, nullptr))
    CHECK(cudaMallocHost(&pinned, 3 * MIB))
    CHECK(cudaFreeHost(pinned))
    char *managed = nullptr;
    CHECK(cudaMallocManaged(&managed, 64 * MIB))
    memset(managed, 1, 64 * MIB);
    touch<<<64 * MIB / 4096, 1>>>(managed);
    CHECK(cudaDeviceSynchronize())
    size_t sum = 0;
    for (size_t at = 0; at < 64 * MIB; at += 4096) {
        sum += managed[at];
    }
    printf("%zu\n", sum);
    CHECK(cudaFree(managed))
}

NAMED void wait_long() {
    spin<<<1, 1>>>(100000);
    CHECK(cudaDeviceSynchronize())
}

NAMED void wait_short(cudaStream_t stream) {
    spin<<<1, 1, 0, stream>>>(10000);
    CHECK(cudaStreamSynchronize(stream))
}

static void waits() {
    cudaStream_t stream = new_stream();
    wait_long();
    for (int round = 0; round < 5; round++) {
        wait_short(stream);
    }
    std::vector<char> pageable(8 * MIB);
    void *device = nullptr, *pinned = nullptr;
    CHECK(cudaMalloc(&device, 8 * MIB))
    CHECK(cudaMallocHost(&pinned, 8 * MIB))
    for (void *source : {pinned, static_cast<void *>(pageable.data()), pinned}) {
        CHECK(cudaMemcpy(device, source, 8 * MIB, cudaMemcpyHostToDevice))
    }
}

// Five kernels in all are between a start and a stop.
static void profiler() {
    for (const int inside : {3, 2}) {
        spin<<<1, 1>>>(2000);
        CHECK(cudaDeviceSynchronize())
        CHECK(cudaProfilerStart())
        for (int round = 0; round < inside; round++) {
            spin<<<1, 1>>>(1000);
        }
        CHECK(cudaDeviceSynchronize())
        CHECK(cudaProfilerStop())
    }
    spin<<<1, 1>>>(2000);
}

// The ranges end long before their kernels do.
static void ranges() {
    nvtxNameCategoryA(3, "physics");
    nvtxEventAttributes_t event{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, 3};
    event.messageType = NVTX_MESSAGE_TYPE_ASCII;
    event.message.ascii = "step";
    event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
    for (int step = 0; step < 4; step++) {
        event.payload.ullValue = step;
        nvtxRangePushEx(&event);
        spin<<<1, 1>>>(2000);
        nvtxRangePushA("solve");
        spin<<<1, 1>>>(10000);
        nvtxRangePop();
        nvtxRangePop();
        spin<<<1, 1>>>(5000);
    }
}

// Prints how many blocks fit on an SM, as the driver says.
template <int VALUES> static void occupy(float *memory, int threads, int shared_memory) {
    int blocks = 0;
    CHECK(cudaFuncSetAttribute(hoard<VALUES>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               shared_memory))
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, hoard<VALUES>, threads,
                                                        shared_memory))
    hoard<VALUES><<<1, threads, shared_memory>>>(memory);
    printf("%d %d\n", VALUES, blocks);
}

static void occupancy() {
    float *memory = nullptr;
    CHECK(cudaMalloc(&memory, MIB))
    occupy<1>(memory, 32, 0);
    occupy<2>(memory, 768, 0);
    occupy<3>(memory, 100, 57000);
    occupy<4>(memory, 64, 12345);
    occupy<50>(memory, 96, 0);
    occupy<130>(memory, 160, 0);
}

// For these seconds, launches kernels of 20 us with a full grid, and of 60 us with a quarter of
// one. Prints how many of each.
extern "C" __global__ void wide() { spin_for(20); }

extern "C" __global__ void narrow() { spin_for(60); }

static void steady(int seconds) {
    int sms = 0, rounds = 0;
    CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0))
    CHECK(cudaFree(nullptr))
    for (const auto start = now(); now() - start < seconds * 1000000000ULL;) {
        for (int round = 0; round < 50; round++, rounds++) {
            wide<<<sms, 32>>>();
            narrow<<<sms / 4, 32>>>();
        }
        CHECK(cudaDeviceSynchronize())
    }
    printf("%d\n", rounds);
}

int main(int argc, char **argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "memory") {
        memory();
    } else if (mode == "waits") {
        waits();
    } else if (mode == "profiler") {
        profiler();
    } else if (mode == "ranges") {
        ranges();
    } else if (mode == "occupancy") {
        occupancy();
    } else {
        steady(std::stoi(mode));
    }
    CHECK(cudaDeviceSynchronize())
}
