// Five blocks spin for 300 ms, 1,000 short kernels follow, and 8 MiB go to the GPU. It prints the
// number of SMs.
#include <cstdio>
#include <vector>

extern "C" __global__ void spin() {
    unsigned long long start = 0, now = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    while (now < start + 300000000) {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    }
}

extern "C" __global__ void tick(int *count) { ++*count; }

int main() {
    std::vector<char> host(8 << 20);
    int *device = nullptr, sms = 0;
    cudaMalloc(&device, host.size());
    cudaMemcpy(device, host.data(), host.size(), cudaMemcpyHostToDevice);
    spin<<<5, 1024>>>();
    for (int round = 0; round < 1000; round++) {
        tick<<<1, 1>>>(device);
    }
    cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
    printf("%d\n", sms);
    return cudaDeviceSynchronize() != cudaSuccess;
}
