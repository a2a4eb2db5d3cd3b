// A stand-in for NCCL, for ranks on one machine. They meet in shared memory that the id names.
//
// A sum is work on its stream like any other. From sum number VRGNN_EMULATOR_NCCL_FAILS_AT on, a
// rank behaves as if another had died: its stream stalls until the communicator is aborted. With
// VRGNN_EMULATOR_NCCL_SILENT=1 no error is reported, as when the dead rank was on the same machine.

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

using namespace emulator;

namespace {

enum Status : int {
    OK = 0,
    CUDA_ERROR = 1,
    SYSTEM_ERROR = 2,
    INVALID_ARGUMENT = 4,
    INVALID_USAGE = 5,
    REMOTE_ERROR = 6
};

constexpr int MOST_RANKS = 8, FLOAT32 = 7, SUM = 0;
// Small, so that ordinary tests need several rounds.
constexpr size_t ROUND_FLOATS = 1024;

struct UniqueId {
    char name[128];
};

struct Meeting {
    std::atomic<u64> arrivals;
    size_t contexts[MOST_RANKS];
    float values[MOST_RANKS][ROUND_FLOATS];
};

struct Communicator {
    Meeting* meeting;
    int size, rank;
    u64 barriers = 0, sums = 0;
    Stream* stalled = nullptr;

    void barrier() {
        meeting->arrivals += 1;
        barriers += 1;
        for (u32 naps = 0; meeting->arrivals < barriers * size; ++naps) {
            // So that no process outlives a failed test for long.
            if (naps == 1'000'000) fault("another rank has not come to a sum");
            usleep(100);
        }
    }

    void sum(const float* from, float* to, size_t count) {
        for (size_t first = 0; first < count; first += ROUND_FLOATS) {
            const size_t len = std::min(ROUND_FLOATS, count - first);
            std::copy_n(from + first, len, meeting->values[rank]);
            barrier();
            std::fill_n(to + first, len, 0.0f);
            for (int other = 0; other < size; ++other)
                for (size_t i = 0; i < len; ++i) to[first + i] += meeting->values[other][i];
            barrier();
        }
    }
};

} // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* ncclGetErrorString(int status) {
    return status == REMOTE_ERROR ? "remote process exited or there was a network error" : "failed";
}

Status ncclGetUniqueId(UniqueId* id) {
    std::snprintf(id->name, sizeof id->name, "/vrgnn-emulator-%d", getpid());
    const int file = shm_open(id->name, O_CREAT | O_TRUNC | O_RDWR, 0600);
    return file >= 0 && ftruncate(file, sizeof(Meeting)) == 0 && close(file) == 0 ? OK
                                                                                  : SYSTEM_ERROR;
}

Status ncclCommInitRank(Communicator** result, int size, UniqueId id, int rank) {
    if (size > MOST_RANKS || rank >= size) return INVALID_ARGUMENT;
    if (!host.context) return CUDA_ERROR;
    const int file = shm_open(id.name, O_RDWR, 0);
    void* memory = mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) return SYSTEM_ERROR;
    close(file);
    Meeting* meeting = static_cast<Meeting*>(memory);
    meeting->contexts[rank] = host.context;
    *result = new Communicator{meeting, size, rank};
    (*result)->barrier();
    if (rank == 0) shm_unlink(id.name);
    return std::count(meeting->contexts, meeting->contexts + size, host.context) == 1
               ? OK
               : INVALID_USAGE;
}

Status ncclAllReduce(const float* from, float* to, size_t count, int type, int operation,
                     Communicator* communicator, Stream* stream) {
    trace(__func__);
    if (type != FLOAT32 || operation != SUM) return INVALID_ARGUMENT;
    const auto work = [=] {
        if (++communicator->sums < setting("VRGNN_EMULATOR_NCCL_FAILS_AT", ~0ull)) {
            communicator->sum(from, to, count);
        } else {
            set_stalled(communicator->stalled = stream, true);
        }
    };
    return enqueue(stream, work) == SUCCESS ? OK : CUDA_ERROR;
}

Status ncclCommGetAsyncError(Communicator* communicator, Status* status) {
    const bool is_noticed = communicator->stalled && !setting("VRGNN_EMULATOR_NCCL_SILENT", 0);
    *status = is_noticed ? REMOTE_ERROR : OK;
    return OK;
}

// The communicator stays, because queued sums may still name it.
Status ncclCommAbort(Communicator* communicator) {
    trace(__func__);
    if (communicator->stalled) set_stalled(communicator->stalled, false);
    return OK;
}
}
#pragma GCC visibility pop
