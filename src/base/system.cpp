#include "base/system.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <new>
#include <thread>

#include "base/budget.h"
#include "base/error.h"
#include "base/system_clock.h"
#include "base/system_library.h"
#include "base/system_shell.h"

#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#endif
#ifndef _WIN32
#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <unistd.h>
#endif

namespace rl::system {
namespace {

[[noreturn]] void out_of_memory(size_t bytes) { fail("out of memory: cannot allocate {} bytes", bytes); }

#ifdef __linux__
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kPage = size_t{64} << 10;  // a multiple of every base page size

size_t mapped_length(size_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

// Huge pages cut page faults at load and TLB misses while weights stream, but need an aligned start.
std::byte* map_huge(size_t bytes) {
  if (bytes > PTRDIFF_MAX) out_of_memory(bytes);
  const size_t length = mapped_length(bytes);
  void* mapped =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) out_of_memory(bytes);
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  std::byte* start = static_cast<std::byte*>(mapped) + head;
  if (head) munmap(mapped, head);
  munmap(start + length, kHugePage - head);
  madvise(start, length, MADV_HUGEPAGE);
  return start;
}

// The tightest CPU quota of this process's control group and its ancestors, in cores.
double quota_in_cores() {
  double cores = HUGE_VAL;
  const auto limit = [&](std::istream& quota_file, std::istream& period_file) {
    double quota = 0;
    double period = 0;
    if (quota_file >> quota && period_file >> period && quota > 0) cores = std::min(cores, quota / period);
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      std::ifstream both("/sys/fs/cgroup" / group / "cpu.max");
      limit(both, both);
      if (!group.has_relative_path()) break;
    }
  }
  std::ifstream v1_quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream v1_period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  limit(v1_quota, v1_period);
  return cores;
}
#endif

std::byte* take_memory(size_t bytes) {
#ifdef __linux__
  if (bytes >= kHugePage) return map_huge(bytes);
#endif
  void* memory = ::operator new(bytes, std::align_val_t(kAlignment), std::nothrow);
  if (!memory) out_of_memory(bytes);
  return static_cast<std::byte*>(memory);
}

}  // namespace

std::byte* allocate(size_t bytes) {
  Budget::charge(bytes);
  try {
    return take_memory(bytes);
  } catch (const Error&) {
    Budget::refund(bytes);
    throw;
  }
}

void deallocate(std::byte* memory, size_t bytes) noexcept {
  if (!memory) return;
  Budget::refund(bytes);
#ifdef __linux__
  if (bytes >= kHugePage) {
    munmap(memory, mapped_length(bytes));
    return;
  }
#endif
  ::operator delete(memory, std::align_val_t(kAlignment));
}

int usable_cores() {
  double cores = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  cores = std::min(cores, quota_in_cores());
#endif
  return std::max(1, static_cast<int>(cores));
}

std::chrono::nanoseconds coarse_time() {
#ifdef __linux__
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
#else
  return std::chrono::steady_clock::now().time_since_epoch();
#endif
}

void after_fork([[maybe_unused]] void (*handler)()) {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, handler);
#endif
}

void pause() {
#if defined(__GNUC__) && defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__GNUC__) && defined(__aarch64__)
  asm volatile("yield");
#else
  std::this_thread::yield();
#endif
}

EntryPoint load_entry_point([[maybe_unused]] const std::filesystem::path& library,
                            [[maybe_unused]] const char* name) {
#ifdef _WIN32
  fail("shared libraries cannot be loaded on this system");
#else
  // A bare name would be looked for in the system's folders.
  void* handle = dlopen((std::filesystem::path(".") / library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail("cannot load the library: {}", dlerror());
  void* address = dlsym(handle, name);
  if (!address) fail("the library does not define {}()", name);
  return reinterpret_cast<EntryPoint>(address);
#endif
}

std::vector<std::string> matching_paths([[maybe_unused]] const std::string& pattern) {
#ifdef _WIN32
  fail("patterns cannot be expanded on this system");
#else
  glob_t found{};
  const auto is_fault = [](const char*, int error) -> int { return error != ENOENT && error != ENOTDIR; };
  const int status = glob(pattern.c_str(), GLOB_NOESCAPE, is_fault, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (status != 0 && status != GLOB_NOMATCH) fail("cannot read a folder of the pattern {}", pattern);
  return paths;
#endif
}

bool standard_error_is_terminal() {
#ifdef _WIN32
  return false;
#else
  return isatty(STDERR_FILENO) != 0;
#endif
}

}  // namespace rl::system
