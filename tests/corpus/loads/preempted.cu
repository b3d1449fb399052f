// Launches graphs, kernels and copies, and is held up at a random instruction in each round, as on
// a node with too few CPUs. A profiler then collects its records in the middle of a launch.
//
//   preempted [ROUNDS MICROSECONDS_HELD_UP]
#include <cerrno>
#include <csignal>
#include <random>

#include <execinfo.h>
#include <unistd.h>

#include "values.cuh"

constexpr int STEPS = 5;

// By default longer than the time between two of the agent's flushes.
static timespec held_up{0, 60'000'000};

__global__ void add(unsigned *values) { values[thread_index()] += 1; }

__global__ void triple(unsigned *values) { values[thread_index()] *= 3; }

static void hold_up(int) {
    const int error = errno;
    nanosleep(&held_up, nullptr);
    errno = error;
}

// The instruction faults again when this returns, and that ends the process.
static void describe_fault(int, siginfo_t *fault, void *) {
    void *frames[64];
    dprintf(STDERR_FILENO, "fault at %p\n", fault->si_addr);
    backtrace_symbols_fd(frames, backtrace(frames, 64), STDERR_FILENO);
}

static void handle_signals() {
    struct sigaction alarm = {}, fault = {};
    alarm.sa_handler = hold_up;
    alarm.sa_flags = SA_RESTART;
    fault.sa_sigaction = describe_fault;
    fault.sa_flags = SA_SIGINFO | SA_RESETHAND;
    CHECK(sigaction(SIGALRM, &alarm, nullptr))
    CHECK(sigaction(SIGSEGV, &fault, nullptr))
}

static void copy(unsigned *to, const unsigned *from, cudaStream_t stream) {
    CHECK(cudaMemcpyAsync(to, from, COUNT * sizeof *to, cudaMemcpyDeviceToDevice, stream))
}

int main(int argc, char **argv) {
    int rounds = 300;
    if (argc == 3) {
        rounds = atoi(argv[1]);
        held_up.tv_nsec = 1000 * atol(argv[2]);
    }
    handle_signals();
    unsigned *values = new_values(), *other = new_values();
    cudaStream_t stream = new_stream();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal))
    triple<<<BLOCKS, THREADS, 0, stream>>>(values);
    CHECK(cudaMemsetAsync(other, 0, COUNT * sizeof *other, stream))
    copy(other, values, stream);
    CHECK(cudaStreamEndCapture(stream, &graph))
    CHECK(cudaGraphInstantiate(&executable, graph, 0))

    const auto submit = [&] {
        for (int step = 0; step < STEPS; step++) {
            CHECK(cudaGraphLaunch(executable, stream))
            add<<<BLOCKS, THREADS, 0, stream>>>(other);
            copy(values, other, stream);
        }
    };
    std::minstd_rand random(getpid());
    for (int round = 0; round < rounds; round++) {
        const auto start = now();
        submit();
        const auto microseconds = (now() - start) / 1000;
        ualarm(1 + random() % (1 + microseconds), 0);
        submit();
        ualarm(0, 0);
        CHECK(cudaStreamSynchronize(stream))
    }
    printf("sum=%u\n", checksum(values));
}
