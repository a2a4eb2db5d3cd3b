// Memory between guard pages.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

#include "emulator.h"

namespace emulator {
namespace {

const size_t PAGE = sysconf(_SC_PAGESIZE);

size_t whole_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

char* map(char* at, size_t bytes, int protection) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
    void* start = mmap(at, bytes, protection, flags, -1, 0);
    if (start == MAP_FAILED) {
        std::perror("emulator: mmap");
        std::abort();
    }
    return static_cast<char*>(start);
}

} // namespace

char* map_guarded(size_t bytes) {
    const size_t usable = whole_pages(bytes);
    char* start =
        map(map(nullptr, usable + 2 * PAGE, PROT_NONE) + PAGE, usable, PROT_READ | PROT_WRITE);
    // Left untouched, the buffers that test 64-bit addresses cost nothing.
    if (usable < size_t{4} << 30) std::memset(start, 0xFF, usable);
    return start + usable - bytes;
}

// The addresses stay reserved, so that a stale pointer cannot land in a later buffer.
void retire_guarded(char* start, size_t bytes) {
    map(start + bytes - whole_pages(bytes), whole_pages(bytes), PROT_NONE);
}

} // namespace emulator
