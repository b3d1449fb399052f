// Where and when blocks run, and what Vesper's probes and kernels write.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "gpu.h"

// Nothing here is ever destroyed, since the agent reads out as the process exits.
std::mutex device_lock;
std::map<uintptr_t, size_t> &allocations = *new std::map<uintptr_t, size_t>;
uint64_t idle_at;

namespace {

auto &effects = *new std::multimap<uint64_t, std::function<void()>>;

struct Block {
    uint64_t index, start, end;
    unsigned sm, first_slot;
};

// One launch's table, as `agents/cuda/device/gpu/probes.cu` finds it.
class Table {
    uintptr_t base, warps;

    template <typename T> static T &at(uintptr_t address) {
        auto next = allocations.upper_bound(address);
        require(next != allocations.begin(), "a probe writes to device memory");
        const auto [start, len] = *--next;
        require(address + sizeof(T) <= start + len, "a probe stays within its memory");
        return *reinterpret_cast<T *>(address); // NOLINT(performance-no-int-to-ptr)
    }

  public:
    explicit Table(const Kernel &kernel) : warps((1U << (kernel.memory >> 5 & 31)) / 2) {
        const uint64_t index = kernel.grid_id % (1U << (kernel.memory & 31));
        base = kernel.memory / 1024 * 1024 + index * (SMS * uintptr_t{64} + warps * 32);
    }
    bool has_warp(uint64_t index) const { return index < warps; }
    template <typename T> T &sm(uintptr_t id, unsigned offset) const {
        return at<T>(base + id * 64 + offset);
    }
    template <typename T> T &warp(uint64_t index, unsigned offset) const {
        return at<T>(base + SMS * uintptr_t{64} + index * 32 + offset);
    }
};

void raise(uint64_t &place, uint64_t value) { place = std::max(place, value); }

unsigned threads_of(const Kernel &kernel) {
    return kernel.config.blockDimX * kernel.config.blockDimY * kernel.config.blockDimZ;
}

void enter(const Kernel &kernel, const Block &block, bool counts_remote) {
    const Table table(kernel);
    const unsigned threads = threads_of(kernel), warps = (threads + 31) / 32;
    raise(table.sm<uint64_t>(block.sm, 0), ~block.start);
    raise(table.sm<uint64_t>(block.sm, 8), block.start);
    table.sm<uint32_t>(block.sm, 32)++;
    for (unsigned warp = 0; warp < warps; warp++) {
        const unsigned slot = (block.first_slot + warp) % 64;
        const unsigned lanes = std::min(threads - warp * 32, 32U);
        // Each thread of a cluster reaches for its neighbour's shared memory eleven times.
        const unsigned remote = counts_remote && kernel.cluster > 1 ? lanes * 11 : 0;
        table.sm<uint32_t>(block.sm, 48 + slot % 4 * 4)++;
        table.sm<uint64_t>(block.sm, 24) += remote;
        if (const uint64_t index = block.index * warps + warp; table.has_warp(index)) {
            table.warp<uint64_t>(index, 0) = block.start;
            table.warp<uint32_t>(index, 16) = ~0U >> (32 - lanes);
            table.warp<uint32_t>(index, 20) += remote;
            table.warp<uint32_t>(index, 24) = block.index / kernel.cluster;
            table.warp<uint16_t>(index, 28) = block.sm;
            table.warp<uint8_t>(index, 30) = slot;
            table.warp<uint8_t>(index, 31) = block.index % kernel.cluster;
        }
    }
}

void leave(const Kernel &kernel, const Block &block) {
    const Table table(kernel);
    const unsigned warps = (threads_of(kernel) + 31) / 32;
    raise(table.sm<uint64_t>(block.sm, 16), block.end);
    table.sm<uint32_t>(block.sm, 36) += threads_of(kernel);
    for (uint64_t index = block.index * warps; index < (block.index + 1) * warps; index++) {
        if (table.has_warp(index)) {
            raise(table.warp<uint64_t>(index, 8), block.end);
        }
    }
}

// TPC n is in GPC n % 8, but no cluster reaches the last four.
unsigned place_in_cluster(uint64_t cluster, unsigned rank) {
    const unsigned gpc = cluster % 8, tpcs = gpc < 6 ? 8 : 7;
    const unsigned nth = (cluster / 8 + rank) % (tpcs * uint64_t{2});
    return (nth / 2 * 8 + gpc) * 2 + nth % 2;
}

void store_places(const Kernel &kernel, const Block &block) {
    const unsigned threads = threads_of(kernel), index = block.index;
    if (kernel.function->name == "vesper_locate") {
        static_cast<std::array<uint16_t, 2> *>(kernel.output)[index] = {uint16_t(block.sm), SMS};
        return;
    }
    for (unsigned thread = 0; kernel.output && thread < threads; thread++) {
        static_cast<Place *>(kernel.output)[block.index * threads + thread] = {
            block.sm, (block.first_slot + thread / 32) % 64, thread % 32, index / kernel.cluster,
            index % kernel.cluster};
    }
}

} // namespace

uint64_t device_time() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return CLOCK_LEAD + time.tv_sec * 1000000000ULL + time.tv_nsec;
}

unsigned blocks_per_sm(unsigned threads, size_t shared_memory) {
    return std::min<size_t>({32, 64 / ((threads + 31) / 32), (228 << 10) / (shared_memory + 1024)});
}

void run(const Kernel &kernel, CUstream stream) {
    const uint64_t now = device_time(), start = std::max(now, stream->free_at);
    // A held stream needs no waiting here, where nothing runs before its time is asked for.
    if (kernel.function->name == "vesper_stamp" || kernel.function->name == "vesper_hold") {
        auto *word = static_cast<uint64_t *>(kernel.output);
        if (start == now) {
            *word = now;
        } else {
            effects.emplace(start, [=] { *word = start; });
        }
        return;
    }
    Probes probes = kernel.function->module->probes;
    require(probes.empty() || kernel.memory != 1, "a patched kernel gets memory or null");
    const auto has = [&](Sanitizer_InstructionId point, const char *name) {
        return kernel.memory && probes[point] == name;
    };
    const bool counts_remote =
        has(SANITIZER_INSTRUCTION_REMOTE_SHARED_MEMORY_ACCESS, "vesper_remote_access");
    const CUlaunchConfig &config = kernel.config;
    const std::vector<unsigned> &sms = stream->context->sms;
    const unsigned fit = blocks_per_sm(threads_of(kernel), config.sharedMemBytes);
    const uint64_t life = kernel.microseconds * uint64_t{1000};
    unsigned counts[SMS] = {};
    for (uint64_t index = 0; index < uint64_t{config.gridDimX} * config.gridDimY * config.gridDimZ;
         index++) {
        const unsigned sm = kernel.cluster > 1
                                ? place_in_cluster(index / kernel.cluster, index % kernel.cluster)
                                : sms[(index + kernel.grid_id) % sms.size()];
        const uint64_t entry = start + counts[sm] / fit * life;
        const Block block{index, entry, entry + life, sm,
                          counts[sm]++ * ((threads_of(kernel) + 31) / 32)};
        store_places(kernel, block);
        if (has(SANITIZER_INSTRUCTION_BLOCK_ENTER, "vesper_enter")) {
            effects.emplace(block.start, [=] { enter(kernel, block, counts_remote); });
        }
        if (has(SANITIZER_INSTRUCTION_BLOCK_EXIT, "vesper_exit")) {
            effects.emplace(block.end, [=] { leave(kernel, block); });
        }
        raise(stream->free_at, block.end + 1000);
    }
    raise(idle_at, stream->free_at);
}

void catch_up() {
    const uint64_t now = device_time();
    for (; !effects.empty() && effects.begin()->first <= now; effects.erase(effects.begin())) {
        effects.begin()->second();
    }
}

void require(bool condition, const char *rule) {
    if (!condition) {
        fprintf(stderr, "broken: %s\n", rule);
        abort();
    }
}

bool fails(const char *what) {
    static const char *failing = getenv("STAND_IN_FAILS");
    return failing && strcmp(failing, what) == 0;
}
