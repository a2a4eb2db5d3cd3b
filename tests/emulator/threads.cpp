// Runs a grid: one block at a time, each of its threads as a fiber.
//
// A warp runs until it can go no further, and so does each lane within it. That is the most skew
// that a GPU allows, so a missing barrier shows. VRGNN_EMULATOR_SEED shuffles the order of blocks,
// of warps and of lanes.

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <link.h>
#include <mutex>
#include <numeric>
#include <random>
#include <vector>

#include "context.h"
#include "emulator.h"

namespace emulator {

__thread Host host;

namespace {

constexpr u32 MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 64 << 10;
constexpr size_t MOST_SHARED_BYTES = 228 << 10;

struct Copy {
    char* to;
    const void* from;
    u32 group;
};

struct Block;

struct Fiber : Place {
    Block* owner;
    Context context;
    char* stack;
    // Of the meeting that it waits in.
    u32 mask;
    Resolve resolve;
    void* operand;
    std::vector<Copy> copies;
    u32 committed_groups;
};

// Sets of lanes. A live lane that is neither ready nor meeting waits at the barrier.
struct Warp {
    u32 live, ready, meeting;
};

// Fills every `__shared__` variable with 0xFF: they are this library's thread-local storage.
void poison_static_shared() {
    const Host kept = host;
    const auto poison = [](dl_phdr_info* library, size_t, void* own) {
        char* start = static_cast<char*>(library->dlpi_tls_data);
        for (int i = 0; start && i < library->dlpi_phnum; ++i) {
            const auto& segment = library->dlpi_phdr[i];
            if (segment.p_type == PT_TLS && start <= own && own < start + segment.p_memsz) {
                std::memset(start, 0xFF, segment.p_memsz);
                return 1;
            }
        }
        return 0;
    };
    dl_iterate_phdr(poison, &host);
    host = kept;
}

Fiber& running() { return *static_cast<Fiber*>(host.place); }

void fiber_main();

struct Block {
    const Kernel* kernel;
    const void* arguments;
    std::vector<Fiber> fibers{MOST_THREADS};
    std::vector<Warp> warps;
    Context scheduler;
    std::mt19937 random{static_cast<u32>(setting("VRGNN_EMULATOR_SEED", 0))};
    // Lanes run in the order of their index xor this.
    u32 lane_order;
    u32 votes, last_votes;
    char* shared_end = map_guarded(MOST_SHARED_BYTES) + MOST_SHARED_BYTES;
    u32 shared_bytes;

    std::vector<u32> shuffled(u32 count) {
        std::vector<u32> order(count);
        std::iota(order.begin(), order.end(), 0);
        std::shuffle(order.begin(), order.end(), random);
        return order;
    }

    void start(u32 index, u32 blocks, u32 threads) {
        poison_static_shared();
        std::memset(shared_end - shared_bytes, 0xFF, shared_bytes);
        warps.assign((threads + 31) / 32, Warp{});
        for (u32 thread = 0; thread < threads; ++thread) {
            Fiber& fiber = fibers[thread];
            static_cast<Place&>(fiber) = {{thread}, {index}, {threads}, {blocks}};
            fiber.owner = this;
            fiber.committed_groups = 0;
            if (!fiber.stack) fiber.stack = map_guarded(STACK_BYTES);
            // Stacks that all began at a page's end would compete for the same lines of the cache.
            fiber.context.prepare(fiber.stack, STACK_BYTES - thread % 32 * 384, fiber_main);
            warps[thread / 32].live |= 1u << thread % 32;
        }
    }

    // Each round takes every live thread to the next barrier.
    void finish() {
        votes = 0;
        while (
            std::any_of(warps.begin(), warps.end(), [](const Warp& warp) { return warp.live; })) {
            last_votes = votes;
            votes = 0;
            for (u32 index : shuffled(warps.size())) {
                Warp& warp = warps[index];
                lane_order = random() % 32;
                warp.ready = warp.live;
                if (warp.ready) scheduler.switch_to(take_ready(index));
            }
        }
        host.place = nullptr;
    }

    Context& take_ready(u32 warp_index) {
        Warp& warp = warps[warp_index];
        // Descends the binary tree of lanes, to the side that `lane_order` prefers if it can.
        u32 lane = 0;
        for (u32 half = 16; half > 0; half /= 2) {
            const u32 preferred = lane | (lane_order & half);
            lane = warp.ready >> preferred & ((1u << half) - 1) ? preferred : preferred ^ half;
        }
        warp.ready &= ~(1u << lane);
        Fiber& fiber = fibers[warp_index * 32 + lane];
        host.place = &fiber;
        return fiber.context;
    }

    void pass_on(Fiber& fiber) {
        const u32 index = fiber.thread.x / 32;
        if (!warps[index].ready && warps[index].meeting)
            fault("lanes wait for others of their mask that never come");
        Context& next = warps[index].ready ? take_ready(index) : scheduler;
        if (&next != &fiber.context) fiber.context.switch_to(next);
    }

    // Ends the meeting that this fiber waits in, if all have come.
    void try_to_resolve(const Fiber& fiber) {
        Warp& warp = warps[fiber.thread.x / 32];
        const u32 expected = fiber.mask & warp.live;
        if ((warp.meeting & expected) != expected) return;
        void* operands[32] = {};
        for (u32 rest = expected; rest; rest &= rest - 1) {
            const u32 lane = __builtin_ctz(rest);
            const Fiber& other = fibers[fiber.thread.x / 32 * 32 + lane];
            if (other.mask != fiber.mask || other.resolve != fiber.resolve) return;
            operands[lane] = other.operand;
        }
        fiber.resolve(operands);
        warp.meeting &= ~expected;
        warp.ready |= expected;
    }
};

void fiber_main() {
    Fiber& fiber = running();
    Block& block = *fiber.owner;
    block.kernel->call(block.arguments);
    if (!fiber.copies.empty()) fault("a thread ends with a cp.async in flight");
    Warp& warp = block.warps[fiber.thread.x / 32];
    warp.live &= ~(1u << fiber.thread.x % 32);
    // A meeting does not wait for a lane that has ended.
    for (u32 lane = 0; lane < 32 && warp.meeting; ++lane)
        if (warp.meeting >> lane & 1)
            block.try_to_resolve(block.fibers[fiber.thread.x / 32 * 32 + lane]);
    block.pass_on(fiber);
}

std::mutex idle_lock;
std::vector<Block*> idle_blocks;

void describe(const char* what) {
    std::fprintf(stderr, "emulator: %s\n", what);
    if (host.place)
        std::fprintf(stderr, "emulator: in %s, block %u, thread %u\n",
                     running().owner->kernel->name, running().block.x, running().thread.x);
}

} // namespace

void fault(const char* what) {
    describe(what);
    std::abort();
}

void report_crashes() {
    struct sigaction action{};
    action.sa_flags = SA_RESETHAND | SA_ONSTACK;
    action.sa_handler = [](int signal) {
        if (host.place)
            describe(
                signal == SIGSEGV
                    ? "an access outside any buffer"
                    : "undefined behaviour: alignment, an array's bound, a shift or a division");
    };
    for (int signal : {SIGSEGV, SIGILL, SIGTRAP}) sigaction(signal, &action, nullptr);
}

void run_grid(const Kernel& kernel, u32 blocks, u32 threads, u32 shared_bytes,
              const void* arguments) {
    std::unique_lock lock(idle_lock);
    if (idle_blocks.empty()) idle_blocks.push_back(new Block);
    Block* block = idle_blocks.back();
    idle_blocks.pop_back();
    lock.unlock();

    block->kernel = &kernel;
    block->arguments = arguments;
    block->shared_bytes = shared_bytes;
    for (u32 index : block->shuffled(blocks)) {
        block->start(index, blocks, threads);
        block->finish();
    }
    lock.lock();
    idle_blocks.push_back(block);
}

u32 barrier(bool vote) {
    Fiber& fiber = running();
    fiber.owner->votes += vote;
    fiber.owner->pass_on(fiber);
    return fiber.owner->last_votes;
}

void meet(u32 mask, Resolve resolve, void* operand) {
    Fiber& fiber = running();
    const u32 own = 1u << fiber.thread.x % 32;
    if (!(mask & own)) fault("a lane is not in its own mask");
    fiber.mask = mask;
    fiber.resolve = resolve;
    fiber.operand = operand;
    fiber.owner->warps[fiber.thread.x / 32].meeting |= own;
    fiber.owner->try_to_resolve(fiber);
    fiber.owner->pass_on(fiber);
}

char* shared_memory(u32 offset, u32 bytes) {
    const Block& block = *running().owner;
    if (u64(offset) + bytes > block.shared_bytes) fault("an access past dynamic shared memory");
    return block.shared_end - block.shared_bytes + offset;
}

// The bytes may land at any time up to the wait, so until then they are neither old nor new.
void start_copy(char* to, const void* from) {
    std::memset(to, 0xFF, 16);
    running().copies.push_back({to, from, running().committed_groups});
}

void commit_copies() { running().committed_groups += 1; }

void finish_copies(u32 pending_groups) {
    static const char zeros[16] = {};
    Fiber& fiber = running();
    auto copy = fiber.copies.begin();
    for (; copy != fiber.copies.end() && copy->group + pending_groups < fiber.committed_groups;
         ++copy)
        std::memcpy(copy->to, copy->from ? copy->from : zeros, 16);
    fiber.copies.erase(fiber.copies.begin(), copy);
}

} // namespace emulator
