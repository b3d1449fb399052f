// Runs three kernels of the real Kokkos, and prints their sum and how often Kokkos fenced.
#include <Kokkos_Core.hpp>
#include <cstdio>

static int fences;

// It takes the place of the library's own.
void Kokkos::fence() { fences++; }

int main(int argc, char **argv) {
    const Kokkos::ScopeGuard guard(argc, argv);
    const int before = fences;
    int total = 0;
    Kokkos::Profiling::pushRegion("solve");
    for (int step = 0; step < 3; step++) {
        int sum = 0;
        Kokkos::parallel_reduce(
            "add", 10, [](int index, int &part) { part += index; }, sum);
        total += sum;
    }
    Kokkos::Profiling::popRegion();
    std::printf("%d %d\n", total, fences - before);
}
