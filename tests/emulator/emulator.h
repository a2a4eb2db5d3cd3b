// What the parts of the emulator share. The emulator is a stand-in for the CUDA driver library that
// runs the unchanged kernels on the CPU; docs/cuda.md says what it can and cannot see.
#pragma once

#include <cstddef>

namespace emulator {

using u32 = unsigned int;
using u64 = unsigned long long;

// Says what went wrong and in which kernel, and ends the process.
[[noreturn]] void fault(const char* what);

// The number in the environment variable of this name.
u64 setting(const char* name, u64 otherwise);

// That of the pretended chip, such as 75 for sm_75.
u64 capability();

// Each entry point registers itself when the library is loaded.
struct Kernel {
    Kernel(const char* name, void (*call)(const void*), size_t argument_bytes, u32 most_threads);
    const char* name;
    void (*call)(const void* arguments);
    size_t argument_bytes;
    u32 most_threads;
};

struct Index {
    u32 x;
};

// CUDA's built-in variables for one thread.
struct Place {
    Index thread, block, threads, blocks;
};

// The library's only thread-local variable but for the kernels' shared memory.
struct Host {
    // Of the running CUDA thread, or null outside kernels.
    Place* place;
    // The current device's ordinal plus one, or 0.
    size_t context;
    bool captures;
    bool forbids_allocation;
};
extern __thread Host host;

void run_grid(const Kernel& kernel, u32 blocks, u32 threads, u32 shared_bytes,
              const void* arguments);

// Waits for the block's live threads, and gives how many of them voted true.
u32 barrier(bool vote);

// Works on the operands of all lanes that take part; the others' are null.
using Resolve = void (*)(void* const (&operands)[32]);

// Waits for the live lanes of `mask`, the last of which calls `resolve`.
void meet(u32 mask, Resolve resolve, void* operand);

// The block's dynamic shared memory from `offset` on, which must have `bytes` more.
char* shared_memory(u32 offset, u32 bytes);

// cp.async. A null source gives zeros.
void start_copy(char* to, const void* from);
void commit_copies();
void finish_copies(u32 pending_groups);

// Memory that is 0xFF throughout (NaN, or index −1) and ends where a guard page starts.
char* map_guarded(size_t bytes);
// Makes any later access a fault.
void retire_guarded(char* start, size_t bytes);

// Names the running kernel when a guard page or the sanitizer stops the process.
void report_crashes();

} // namespace emulator
