// Known callers, stalls, phases and ends, for a real GPU. The first argument names what to run.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu.cuh"

extern "C" __global__ void first() {}
extern "C" __global__ void second() {}
extern "C" __global__ void spin(unsigned microseconds) { spin_for(microseconds); }

constexpr unsigned LINKS = 1 << 26;

extern "C" __global__ void link_up(unsigned *next) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    next[index] = (index * 1664525 + 1013904223) % LINKS;
}

constexpr int CHASE_LINE = __LINE__ + 4;
extern "C" __global__ void chase(const unsigned *next, unsigned *out) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    for (int round = 0; round < 40000; round++) {
        at = next[at];
    }
    *out = at;
}

constexpr int CRUNCH_LINE = __LINE__ + 4;
extern "C" __global__ void crunch(double *out) {
    double value = threadIdx.x;
    for (int round = 0; round < 4000000; round++) {
        value = value * 0.999 + 1;
    }
    *out = value;
}

extern "C" __attribute__((noinline)) void one_caller() {
    first<<<1, 1>>>();
    CHECK(cudaGetLastError())
}

extern "C" __attribute__((noinline)) void graph_caller() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal))
    for (int blocks = 1; blocks <= 3; blocks++) {
        second<<<blocks, 1, 0, stream>>>();
    }
    CHECK(cudaStreamEndCapture(stream, &graph))
    CHECK(cudaGraphInstantiate(&executable, graph))
    CHECK(cudaGraphLaunch(executable, stream))
    CHECK(cudaGraphLaunch(executable, stream))
}

// A range in which kernels of 5 ms with that many blocks run 20 times.
static void phase(const char *name, int blocks) {
    nvtxRangePushA(name);
    for (int round = 0; round < 20; round++) {
        spin<<<blocks, 1>>>(5000);
    }
    CHECK(cudaDeviceSynchronize())
    nvtxRangePop();
}

// Queues 200 kernels of 5 ms, and ends in some way once 100 of them are done.
static void end_by(const std::string &way, char *program) {
    cudaEvent_t half = nullptr;
    CHECK(cudaEventCreate(&half))
    for (int blocks = 1; blocks <= 200; blocks++) {
        spin<<<blocks, 1>>>(5000);
        CHECK(blocks == 100 ? cudaEventRecord(half) : cudaSuccess)
    }
    CHECK(cudaEventSynchronize(half))
    if (way == "_exit") {
        _exit(0);
    } else if (way == "abort" || way == "kill") {
        way == "abort" ? abort() : (void)raise(SIGKILL);
    } else if (way == "exec") {
        execl(program, program, "callers", nullptr);
    } else if (way == "reset") {
        CHECK(cudaDeviceSynchronize())
        CHECK(cudaDeviceReset())
    } else if (fork() == 0) {
        nvtxMarkA("in child");
        first<<<1, 1>>>();
        exit(0);
    }
    int status = 0;
    wait(&status);
    CHECK(status)
    one_caller();
}

int main(int argc, char **argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    unsigned *memory = nullptr;
    CHECK(cudaMalloc(&memory, (LINKS + 2) * sizeof *memory))
    if (mode == "callers") {
        nvtxRangePushA("outer");
        one_caller();
        graph_caller();
        CHECK(cudaMemset(memory, 0, 64))
        nvtxRangePop();
    } else if (mode == "stalls") {
        link_up<<<LINKS / 256, 256>>>(memory);
        chase<<<528, 256>>>(memory, memory + LINKS);
        crunch<<<528, 256>>>(reinterpret_cast<double *>(memory + LINKS));
        printf("%d %d\n", CHASE_LINE, CRUNCH_LINE);
    } else if (mode == "phases") {
        phase("warm", 1);
        phase("solve", 2);
        phase("write", 3);
    } else {
        end_by(mode, argv[0]);
    }
    CHECK(cudaDeviceSynchronize())
}
