// For the seconds that each line of its input gives, launches a graph of 1,000 tiny kernels again
// and again. Then it prints the mean microseconds of a launch.
#include <chrono>
#include <cstdio>
#include <iostream>

#include <cuda_runtime.h>

__global__ void count(unsigned *counter) { ++*counter; }

int main() {
    using Clock = std::chrono::steady_clock;
    unsigned *counter = nullptr;
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaMalloc(&counter, sizeof *counter);
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int node = 0; node < 1000; node++) {
        count<<<1, 1, 0, stream>>>(counter);
    }
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
    std::cout << "TURN 0" << std::endl;
    for (double seconds = 0; std::cin >> seconds;) {
        const auto start = Clock::now();
        const auto elapsed = [&] {
            return std::chrono::duration<double>(Clock::now() - start).count();
        };
        int launches = 0;
        for (; elapsed() < seconds; launches += 20) {
            for (int round = 0; round < 20; round++) {
                cudaGraphLaunch(executable, stream);
            }
            if (cudaStreamSynchronize(stream) != cudaSuccess) {
                return 1;
            }
        }
        std::cout << "TURN " << elapsed() * 1e6 / launches << std::endl;
    }
}
