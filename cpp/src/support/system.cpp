#include "support/system.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#include "nearvote/buffer.hpp"

#ifdef _WIN32
#include <malloc.h>
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#endif

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace nearvote {
namespace {

constexpr std::size_t kCacheLine = 64;

std::size_t all_cpus() noexcept { return std::max(std::thread::hardware_concurrency(), 1U); }

}  // namespace

#ifdef _WIN32

void* allocate_aligned(std::size_t bytes) {
  void* memory = _aligned_malloc(std::max<std::size_t>(bytes, 1), kCacheLine);
  if (!memory) throw std::bad_alloc();
  return memory;
}

void free_aligned(void* memory) noexcept { _aligned_free(memory); }

// Each C runtime in a process keeps its own copy of the environment, and Python's may not be ours.
// So getenv() would miss what was set in os.environ.
std::string environment_variable(const char* name) {
  std::string value(GetEnvironmentVariableA(name, nullptr, 0), '\0');
  value.resize(GetEnvironmentVariableA(name, value.data(), static_cast<DWORD>(value.size())));
  return value;
}

std::size_t allowed_cpus() noexcept {
  DWORD_PTR process = 0;
  DWORD_PTR machine = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &machine);
  // A mask covers at most 64 CPUs, so only one that leaves some out is a limit.
  return process == machine ? all_cpus() : static_cast<std::size_t>(std::popcount(process));
}

bool on_fork(void (* /*before*/)(), void (* /*in_child*/)()) noexcept { return false; }

// Windows gives a thread its thread-local data as it starts, and reports a failure to its creator.
void require_room_for_threads(std::size_t /*count*/, std::size_t /*stack_bytes*/) {}

#else

namespace {

// Headroom is address space that is held back for a moment, to learn that it is there.
class Headroom {
 public:
  explicit Headroom(std::size_t bytes)
      : bytes_(bytes),
        start_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)) {
    if (start_ == MAP_FAILED) throw std::bad_alloc();
  }
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;
  ~Headroom() { munmap(start_, bytes_); }

 private:
  std::size_t bytes_;
  void* start_;
};

// A trial thread only waits at a gate, so that all the trials count against a limit at once.
struct TrialThread {
  std::mutex* gate = nullptr;
  pthread_t handle{};
  long task = 0;  // the kernel's number for it, on Linux

  static void* run(void* self) {
    auto* trial = static_cast<TrialThread*>(self);
#ifdef __linux__
    trial->task = syscall(SYS_gettid);
#endif
    const std::scoped_lock passing(*trial->gate);
    return nullptr;
  }

  void wait_until_gone() const {
    pthread_join(handle, nullptr);
#ifdef __linux__
    // A joined thread still counts for a moment. Signal 0 only asks whether it exists.
    while (syscall(SYS_tgkill, getpid(), task, 0) == 0) sched_yield();
#endif
  }
};

}  // namespace

void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const bool is_large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePage : kCacheLine, bytes) != 0) {
    throw std::bad_alloc();
  }
#ifdef MADV_HUGEPAGE
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void free_aligned(void* memory) noexcept { std::free(memory); }

std::string environment_variable(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): unsafe only beside a setenv, which the core never calls.
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::size_t allowed_cpus() noexcept {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
    return static_cast<std::size_t>(CPU_COUNT(&mask));
  }
#endif
  return all_cpus();
}

bool on_fork(void (*before)(), void (*in_child)()) noexcept {
  return pthread_atfork(before, nullptr, in_child) == 0;
}

// The process ends when OpenMP cannot start a thread, or the loader cannot give one its
// thread-local data. So the new threads are tried first.
void require_room_for_threads(std::size_t count, std::size_t stack_bytes) {
  constexpr std::size_t kSpareBytes = std::size_t{4} << 20;
  const Headroom spare(kSpareBytes);
  std::mutex gate;
  std::vector<TrialThread> trials(count, {.gate = &gate});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes > 0) pthread_attr_setstacksize(&attributes, stack_bytes);
  std::size_t started = 0;
  gate.lock();
  for (TrialThread& trial : trials) {
    if (pthread_create(&trial.handle, &attributes, TrialThread::run, &trial) != 0) break;
    ++started;
  }
  gate.unlock();
  pthread_attr_destroy(&attributes);
  for (std::size_t i = 0; i < started; ++i) trials[i].wait_until_gone();
  if (started < count) throw std::bad_alloc();
}

#endif

}  // namespace nearvote
