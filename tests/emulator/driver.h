// What the files that stand in for the driver's functions share.
#pragma once

#include <functional>

#include "emulator.h"

namespace emulator {

enum Result : u32 {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    CAPTURE_UNJOINED = 904,
    CAPTURE_ISOLATION = 905,
};

struct Stream;

Result enqueue(Stream* stream, std::function<void()> work);

// For calls that a capture cannot hold. Making one spoils the capture.
bool spoils_capture(Stream* stream);

// A stalled stream never finishes, as when NCCL waits for a dead rank.
void set_stalled(Stream* stream, bool stalled);

void trace(const char* call, const char* detail = "");

template <typename T, typename Value>
Result give(T* place, Value value) {
    *place = value;
    return SUCCESS;
}

template <typename T, typename Value>
Result give_in_context(T* place, Value value) {
    return host.context ? give(place, value) : INVALID_CONTEXT;
}

template <typename T>
Result destroy(T* object) {
    if (!host.context) return INVALID_CONTEXT;
    delete object;
    return SUCCESS;
}

} // namespace emulator
