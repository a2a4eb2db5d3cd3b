// The driver's functions that crates/engine/src/backend/cuda/driver.rs forwards to, but for
// streams.cpp's.
//
// What a real driver refuses is refused with the same code. These variables describe the pretended
// machine:
//   VRGNN_EMULATOR_DEVICES       how many devices it has (1)
//   VRGNN_EMULATOR_CAPABILITY    their compute capability (90)
//   VRGNN_EMULATOR_SMS           their multiprocessors (2)
//   VRGNN_EMULATOR_MEMORY        their bytes (8 GiB)
//   VRGNN_EMULATOR_REFUSE_IMAGE  1 if they cannot load the kernels
// VRGNN_EMULATOR_TRACE names a file that receives the name of each call that queues, waits or
// allocates, with a launch's kernel and its number of blocks.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "driver.h"

using namespace emulator;

namespace {

// What every chip gives a block unasked.
constexpr int DEFAULT_SHARED_BYTES = 48 << 10;
constexpr u32 DEVICE_MAP = 2;
constexpr u32 MAX_DYNAMIC_SHARED = 8;
constexpr u32 MULTIPROCESSORS = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76;
constexpr u32 SHARED_ON_REQUEST = 97;

struct Function {
    const Kernel* kernel;
    u32 shared_limit = DEFAULT_SHARED_BYTES;
};

using Module = std::map<std::string, Function>;

Module& image() {
    static Module kernels;
    return kernels;
}

std::mutex memory_lock;
// `allocations` holds the registered host memory too.
std::map<char*, size_t> allocations;
size_t allocated_bytes = 0;

size_t total_bytes() { return setting("VRGNN_EMULATOR_MEMORY", 8ull << 30); }
int device_count() { return setting("VRGNN_EMULATOR_DEVICES", 1); }

// The most shared memory that a block gets on request, which is about all that its SM has.
int most_shared_bytes() {
    static const std::map<u64, int> kibibytes = {{75, 64}, {80, 163}, {90, 227}, {100, 227}};
    return (kibibytes.count(capability()) ? kibibytes.at(capability()) : 99) << 10;
}

bool is_allocated(const char* start, size_t bytes) {
    std::lock_guard lock(memory_lock);
    auto after = allocations.upper_bound(const_cast<char*>(start));
    if (after == allocations.begin()) return false;
    --after;
    return start + bytes <= after->first + after->second;
}

Result copy_with_host(void* to, const void* from, const char* device, size_t bytes,
                      Stream* stream) {
    if (spoils_capture(stream)) return CAPTURE_UNSUPPORTED;
    if (!is_allocated(device, bytes)) return INVALID_VALUE;
    return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

} // namespace

Kernel::Kernel(const char* name, void (*call)(const void*), size_t argument_bytes, u32 most_threads)
    : name(name), call(call), argument_bytes(argument_bytes), most_threads(most_threads) {
    image()[name] = {this};
}

u64 emulator::setting(const char* name, u64 otherwise) {
    const char* text = std::getenv(name);
    return text ? std::stoull(text) : otherwise;
}

u64 emulator::capability() {
    static const u64 capability = setting("VRGNN_EMULATOR_CAPABILITY", 90);
    return capability;
}

void emulator::trace(const char* call, const char* detail) {
    static const char* path = std::getenv("VRGNN_EMULATOR_TRACE");
    static FILE* file = path ? std::fopen(path, "w") : nullptr;
    if (!file) return;
    std::fprintf(file, "%s %s\n", call, detail);
    std::fflush(file);
}

#pragma GCC visibility push(default)
extern "C" {

Result cuInit(u32) {
    report_crashes();
    return device_count() > 0 ? SUCCESS : NO_DEVICE;
}

Result cuDriverGetVersion(int* version) { return give(version, 13000); }

Result cuGetErrorString(u32 code, const char** text) {
    static const std::map<u32, const char*> texts = {
        {INVALID_VALUE, "invalid argument"},
        {OUT_OF_MEMORY, "out of memory"},
        {NO_DEVICE, "no CUDA-capable device is detected"},
        {INVALID_CONTEXT, "invalid device context"},
        {CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"},
    };
    *text = texts.count(code) ? texts.at(code) : nullptr;
    return *text ? SUCCESS : INVALID_VALUE;
}

Result cuDeviceGetCount(int* count) { return give(count, device_count()); }

Result cuDeviceGet(int* device, int ordinal) {
    return 0 <= ordinal && ordinal < device_count() ? give(device, ordinal) : INVALID_DEVICE;
}

Result cuDeviceGetName(char* name, int len, int) {
    std::snprintf(name, len, "vrgnn emulator");
    return SUCCESS;
}

Result cuDeviceGetAttribute(int* value, u32 attribute, int) {
    if (attribute == SHARED_ON_REQUEST) return give(value, most_shared_bytes());
    if (attribute == MULTIPROCESSORS) return give(value, setting("VRGNN_EMULATOR_SMS", 2));
    if (attribute == CAPABILITY_MAJOR) return give(value, capability() / 10);
    return attribute == CAPABILITY_MINOR ? give(value, capability() % 10) : INVALID_VALUE;
}

Result cuDeviceGetUuid(char* uuid, int device) {
    std::memset(uuid, device, 16);
    return SUCCESS;
}

Result cuDeviceTotalMem_v2(size_t* bytes, int) { return give(bytes, total_bytes()); }

// A context is its device's ordinal plus one.
Result cuDevicePrimaryCtxRetain(size_t* context, int device) { return give(context, device + 1); }

Result cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }

Result cuCtxSetCurrent(size_t context) { return give(&host.context, context); }

Result cuModuleLoadDataEx(Module** module, const void*, u32, void*, void*) {
    if (setting("VRGNN_EMULATOR_REFUSE_IMAGE", 0)) return INVALID_IMAGE;
    return give_in_context(module, new Module(image()));
}

Result cuModuleUnload(Module* module) { return destroy(module); }

Result cuModuleGetFunction(Function** function, Module* module, const char* name) {
    if (capability() < 80 && std::strstr(name, "_bf16")) return NOT_FOUND;
    return module->count(name) ? give_in_context(function, &module->at(name)) : NOT_FOUND;
}

Result cuFuncSetAttribute(Function* function, u32 attribute, int value) {
    if (attribute != MAX_DYNAMIC_SHARED || value > most_shared_bytes()) return INVALID_VALUE;
    return give_in_context(&function->shared_limit, value);
}

Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function* function, u32 threads,
                                                   size_t shared) {
    const bool fits = threads <= function->kernel->most_threads && shared <= function->shared_limit;
    return give_in_context(blocks, !fits ? 0 : 2 * int(shared) <= most_shared_bytes() ? 2 : 1);
}

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
    std::lock_guard lock(memory_lock);
    *total = total_bytes();
    return give_in_context(free, *total - allocated_bytes);
}

Result cuMemAlloc_v2(char** address, size_t bytes) {
    trace(__func__);
    std::lock_guard lock(memory_lock);
    if (!host.context) return INVALID_CONTEXT;
    if (host.forbids_allocation) return CAPTURE_UNSUPPORTED;
    if (bytes == 0) return INVALID_VALUE;
    if (bytes > total_bytes() - allocated_bytes) return OUT_OF_MEMORY;
    *address = map_guarded(bytes);
    allocations[*address] = bytes;
    allocated_bytes += bytes;
    return SUCCESS;
}

// Its caller cannot report a failure, so this ends the process instead.
Result cuMemFree_v2(char* address) {
    trace(__func__);
    std::lock_guard lock(memory_lock);
    if (!host.context || host.captures || !allocations.count(address))
        fault("cuMemFree outside a context, inside a capture, or of an unknown address");
    retire_guarded(address, allocations[address]);
    allocated_bytes -= allocations[address];
    allocations.erase(address);
    return SUCCESS;
}

// Host and device addresses are the same here, as with unified addressing.
Result cuMemHostRegister_v2(char* start, size_t bytes, u32 flags) {
    trace(__func__);
    if (!host.context) return INVALID_CONTEXT;
    const bool whole_pages = (reinterpret_cast<size_t>(start) | bytes) % 4096 == 0;
    if (flags != DEVICE_MAP || bytes == 0 || !whole_pages || is_allocated(start, 1))
        return INVALID_VALUE;
    std::lock_guard lock(memory_lock);
    allocations[start] = bytes;
    return SUCCESS;
}

Result cuMemHostGetDevicePointer_v2(char** address, char* start, u32) {
    return is_allocated(start, 1) ? give_in_context(address, start) : INVALID_VALUE;
}

Result cuMemHostUnregister(char* start) {
    trace(__func__);
    std::lock_guard lock(memory_lock);
    if (!host.context || host.captures || !allocations.erase(start))
        fault("cuMemHostUnregister outside a context, inside a capture, or of an unknown address");
    return SUCCESS;
}

Result cuMemsetD8Async(char* to, unsigned char byte, size_t bytes, Stream* stream) {
    trace(__func__);
    if (!is_allocated(to, bytes)) return INVALID_VALUE;
    return enqueue(stream, [=] { std::memset(to, byte, bytes); });
}

Result cuMemcpyHtoDAsync_v2(char* to, const void* from, size_t bytes, Stream* stream) {
    trace(__func__);
    return copy_with_host(to, from, to, bytes, stream);
}

Result cuMemcpyDtoHAsync_v2(void* to, const char* from, size_t bytes, Stream* stream) {
    trace(__func__);
    return copy_with_host(to, from, from, bytes, stream);
}

Result cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
    trace(__func__);
    if (!is_allocated(to, bytes) || !is_allocated(from, bytes)) return INVALID_VALUE;
    return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

Result cuLaunchKernel(Function* function, u32 blocks, u32 grid_y, u32 grid_z, u32 threads,
                      u32 block_y, u32 block_z, u32 shared_bytes, Stream* stream,
                      const char** parameters, void** extra) {
    const Kernel* kernel = function->kernel;
    trace(__func__, (kernel->name + (" " + std::to_string(blocks))).c_str());
    const bool one_dimension = grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1;
    const bool fits = threads <= kernel->most_threads && threads <= 1024 && blocks < 1u << 31 &&
                      shared_bytes <= function->shared_limit && kernel->argument_bytes <= 4096;
    if (!one_dimension || !fits || blocks == 0 || threads == 0 || extra) return INVALID_VALUE;
    const std::vector<char> arguments(parameters[0], parameters[0] + kernel->argument_bytes);
    return enqueue(stream,
                   [=] { run_grid(*kernel, blocks, threads, shared_bytes, arguments.data()); });
}
}
#pragma GCC visibility pop
