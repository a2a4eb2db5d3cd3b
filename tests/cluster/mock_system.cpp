// Preloaded into the binary, this makes the machine look like a node of a cluster.
//
// MOCK_ROOT   A folder whose `proc/self/cgroup` and `sys/fs/cgroup` stand for the system's.
// MOCK_NFS    Locks act as if each process were on its own client of one NFS server.
// MOCK_CORES  A range, such as `8-15`, of the 64 cores of the machine that the process may use.

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

static bool starts_with(const char* text, const char* start) {
    return std::strncmp(text, start, std::strlen(start)) == 0;
}

extern "C" int open64(const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    const int mode = creates ? va_arg(rest, int) : 0;
    va_end(rest);

    const char* root = std::getenv("MOCK_ROOT");
    char moved[4096];
    if (root && (starts_with(path, "/proc/self/cgroup") || starts_with(path, "/sys/fs/cgroup"))) {
        std::snprintf(moved, sizeof moved, "%s%s", root, path);
        path = moved;
    }
    return REAL(open64)(path, flags, mode);
}

extern "C" int flock(int file, int operation) noexcept {
    struct stat status;
    if (std::getenv("MOCK_NFS") && fstat(file, &status) == 0) {
        // A lock on a folder never leaves the client, so nobody else can hold it.
        if (S_ISDIR(status.st_mode)) return 0;
        if ((operation & LOCK_EX) && (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY) {
            errno = EBADF;
            return -1;
        }
    }
    return REAL(flock)(file, operation);
}

extern "C" int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t* cores) noexcept {
    const char* range = std::getenv("MOCK_CORES");
    int first, last;
    if (!range || std::sscanf(range, "%d-%d", &first, &last) != 2) {
        return REAL(sched_getaffinity)(process, bytes, cores);
    }
    CPU_ZERO_S(bytes, cores);
    for (int core = first; core <= last; core++) CPU_SET_S(core, bytes, cores);
    return 0;
}

extern "C" long sysconf(int name) noexcept {
    if (name == _SC_NPROCESSORS_ONLN && std::getenv("MOCK_CORES")) return 64;
    return REAL(sysconf)(name);
}
