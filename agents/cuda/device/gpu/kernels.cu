// The kernels that Vesper launches itself.

namespace {
__device__ unsigned long long now() {
    unsigned long long time = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}
} // namespace

extern "C" __global__ void vesper_stamp(volatile unsigned long long *time) { *time = now(); }

// Holds its stream until the host has raised `released` to `ticket`, and then writes the time. The
// host may be waiting for this kernel, so it gives up after 100 us, and writes nothing.
extern "C" __global__ void vesper_hold(volatile unsigned long long *time,
                                       const volatile unsigned long long *released,
                                       unsigned long long ticket) {
    for (const unsigned long long end = now() + 100000; *released < ticket;) {
        if (now() > end) {
            return;
        }
    }
    *time = now();
}

// Each block notes its SM and how many SM ids there are. It lingers, so that blocks spread out.
extern "C" __global__ void vesper_locate(unsigned short (*places)[2]) {
    unsigned sm = 0, count = 0;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    asm volatile("mov.u32 %0, %%nsmid;" : "=r"(count));
    places[blockIdx.x][0] = sm;
    places[blockIdx.x][1] = count;
    for (const unsigned long long end = now() + 5000 + blockIdx.x % 7 * 1000; now() < end;) {
    }
}
