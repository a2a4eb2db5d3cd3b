// A CUDA driver that does no work, so that a run on it takes only the host's time.
//
// It poses as an H100. The device's memory has addresses and no contents: whatever is read from it
// is zero. At exit it writes what it was asked to do, as JSON, to the file that
// VRGNN_NULL_DRIVER_COUNTS names.

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using Counter = std::atomic<unsigned long long>;
using Handle = void*;

constexpr int SUCCESS = 0;
constexpr size_t MEMORY_BYTES = size_t(80) << 30;

struct Counts {
    Counter waits{0};
    Counter replays{0};
    // Kernels, copies and fills on the device, outside any graph.
    Counter direct_launches{0};
    Counter uploaded_bytes{0};
    Counter downloaded_bytes{0};
    Counter modules{0};

    ~Counts() {
        const char* path = std::getenv("VRGNN_NULL_DRIVER_COUNTS");
        FILE* file = path ? std::fopen(path, "w") : nullptr;
        if (!file) return;
        std::fprintf(file,
                     "{\"waits\":%llu,\"replays\":%llu,\"direct_launches\":%llu,"
                     "\"uploaded_bytes\":%llu,\"downloaded_bytes\":%llu,\"modules\":%llu}\n",
                     waits.load(), replays.load(), direct_launches.load(), uploaded_bytes.load(),
                     downloaded_bytes.load(), modules.load());
        std::fclose(file);
    }
} counts;

std::atomic<bool> is_recording{false};

template <typename Value>
int answer(Value* place, Value value) {
    *place = value;
    return SUCCESS;
}

// Nothing looks behind a handle, so one serves for all.
int make_handle(Handle* place) { return answer<Handle>(place, &counts); }

int count(Counter& counter, size_t amount = 1) {
    counter += amount;
    return SUCCESS;
}

int launch() { return count(counts.direct_launches, !is_recording); }

} // namespace

// Each takes only as many of the caller's arguments as it reads.
extern "C" {

int cuInit() { return SUCCESS; }
int cuDriverGetVersion(int* version) { return answer(version, 13000); }
int cuGetErrorString(unsigned, const char** text) { return answer(text, "no error"); }

int cuDeviceGetCount(int* devices) { return answer(devices, 1); }
int cuDeviceGet(int* device) { return answer(device, 0); }
int cuDeviceTotalMem_v2(size_t* bytes) { return answer(bytes, MEMORY_BYTES); }

int cuDeviceGetName(char* name, int len) {
    std::snprintf(name, len, "vrgnn null driver");
    return SUCCESS;
}

int cuDeviceGetUuid(char* uuid) {
    std::memset(uuid, 0, 16);
    return SUCCESS;
}

int cuDeviceGetAttribute(int* value, unsigned attribute) {
    switch (attribute) {
    case 16: // The multiprocessors.
        return answer(value, 132);
    case 75: // The major compute capability.
        return answer(value, 9);
    case 97: // The most shared memory of a block.
        return answer(value, 227 << 10);
    default:
        return answer(value, 0);
    }
}

int cuDevicePrimaryCtxRetain(Handle* context) { return make_handle(context); }
int cuDevicePrimaryCtxRelease_v2() { return SUCCESS; }
int cuCtxSetCurrent() { return SUCCESS; }

int cuModuleLoadDataEx(Handle* module) {
    count(counts.modules);
    return make_handle(module);
}

int cuModuleUnload() { return SUCCESS; }
int cuModuleGetFunction(Handle* function) { return make_handle(function); }
int cuFuncSetAttribute() { return SUCCESS; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return answer(blocks, 2); }

int cuMemGetInfo_v2(size_t* free_bytes, size_t* all_bytes) {
    *all_bytes = MEMORY_BYTES;
    return answer(free_bytes, MEMORY_BYTES);
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
    constexpr uint64_t ALIGNMENT = 256;
    static std::atomic<uint64_t> end{ALIGNMENT};
    return answer(address, end.fetch_add(bytes / ALIGNMENT * ALIGNMENT + ALIGNMENT));
}

int cuMemFree_v2() { return SUCCESS; }
int cuMemHostRegister_v2() { return SUCCESS; }
int cuMemHostUnregister() { return SUCCESS; }
int cuMemHostGetDevicePointer_v2(Handle* address, Handle on_host) {
    return answer(address, on_host);
}

int cuMemsetD8Async() { return launch(); }
int cuMemcpyDtoDAsync_v2() { return launch(); }
int cuLaunchKernel() { return launch(); }

int cuMemcpyHtoDAsync_v2(uint64_t, const void*, size_t bytes) {
    return count(counts.uploaded_bytes, bytes);
}

int cuMemcpyDtoHAsync_v2(void* to, uint64_t, size_t bytes) {
    std::memset(to, 0, bytes);
    return count(counts.downloaded_bytes, bytes);
}

int cuStreamCreateWithPriority(Handle* stream) { return make_handle(stream); }
int cuStreamDestroy_v2() { return SUCCESS; }
int cuStreamSynchronize() { return count(counts.waits); }
int cuStreamQuery() { return SUCCESS; }
int cuStreamWaitEvent() { return SUCCESS; }

int cuEventCreate(Handle* event) { return make_handle(event); }
int cuEventDestroy_v2() { return SUCCESS; }
int cuEventRecord() { return SUCCESS; }
int cuEventElapsedTime(float* milliseconds) { return answer(milliseconds, 0.0f); }

int cuStreamBeginCapture_v2() {
    is_recording = true;
    return SUCCESS;
}

int cuStreamEndCapture(Handle, Handle* graph) {
    is_recording = false;
    return make_handle(graph);
}

int cuGraphInstantiateWithFlags(Handle* executable) { return make_handle(executable); }
int cuGraphLaunch() { return count(counts.replays); }
int cuGraphDestroy() { return SUCCESS; }
int cuGraphExecDestroy() { return SUCCESS; }

} // extern "C"
