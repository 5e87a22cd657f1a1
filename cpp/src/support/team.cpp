#include "support/team.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string>
#include <string_view>

#include "nearvote/execution.hpp"
#include "support/system.hpp"
#include "support/thread_pool.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

#if defined(_OPENMP) && defined(__ELF__) && !defined(KMP_VERSION_MAJOR)
// Only LLVM's and Intel's runtimes define this. With any other, its address is null.
extern "C" [[gnu::weak, gnu::visibility("default")]] int kmp_get_blocktime();
#endif

namespace nearvote {
namespace {

constexpr std::size_t kMaxThreads = 1024;

}  // namespace

#ifdef _OPENMP

namespace {

// The threads that OpenMP keeps waiting for this thread's next parallel region, itself included.
thread_local std::size_t pooled_threads = 1;
std::atomic<bool> threads_lost_in_fork = false;

// The loader decides which runtime we get, not the compiler: conda-forge, for one, installs LLVM's
// under the name of GCC's.
bool runtime_is_llvm() noexcept {
#ifdef KMP_VERSION_MAJOR
  return true;
#elif defined(__ELF__)
  return &kmp_get_blocktime != nullptr;
#else
  return false;
#endif
}

// A forked child has none of its parent's threads, and would wait for them for ever. libgomp can
// give its pool up before the fork; LLVM's libomp cannot, so its child runs on one thread.
bool prepare_for_forks() noexcept {
  if (runtime_is_llvm()) return on_fork(nullptr, [] { threads_lost_in_fork = true; });
  const auto release_pool = [] {
    omp_pause_resource_all(omp_pause_soft);
    pooled_threads = 1;
  };
  return on_fork(release_pool, nullptr);
}

// On loading, because another library may fill the pool before our first parallel region.
[[maybe_unused]] const bool kWatchesForks = prepare_for_forks();

std::size_t usable_cpus() {
  // libomp reads the affinity mask only once. Where it binds threads, the mask is of its own
  // making.
  if (runtime_is_llvm() && omp_get_proc_bind() == omp_proc_bind_false) return allowed_cpus();
  return static_cast<std::size_t>(omp_get_num_procs());
}

// OMP_STACKSIZE in bytes, or 0. It is a number with the unit B, K, M or G, and K by default.
std::size_t requested_stack_size() noexcept {
  const std::string text = environment_variable("OMP_STACKSIZE");
  char* unit = nullptr;
  const std::size_t count = std::strtoull(text.c_str(), &unit, 10);
  while (*unit == ' ') ++unit;
  const std::size_t place = std::string_view("bkmgBKMG").find(*unit);
  return count << (place == std::string_view::npos ? 10 : place % 4 * 10);
}

const std::size_t kStackSize = requested_stack_size();

}  // namespace

bool built_with_openmp() { return true; }

std::size_t max_team_size() { return threads_lost_in_fork ? 1 : kMaxThreads; }

std::size_t available_threads() {
  if (threads_lost_in_fork) return 1;
  const int limit = std::min(omp_get_max_threads(), omp_get_thread_limit());
  return std::min(static_cast<std::size_t>(limit), usable_cpus());
}

void limit_threads(std::size_t threads) { omp_set_num_threads(static_cast<int>(threads)); }

void run_team(std::size_t wanted, std::size_t allowed, const TeamMember& member) {
  // libgomp ends the threads that a smaller team leaves out, so those stay in it and idle.
  const std::size_t threads = std::clamp(pooled_threads, wanted, allowed);
  const bool grows = threads > pooled_threads;
  if (grows) require_room_for_threads(threads - pooled_threads, kStackSize);
  pooled_threads = threads;
#pragma omp parallel num_threads(static_cast<int>(threads))
  {
    if (grows) {
      reserve_exception_state();
      // No thread may use up the spare memory before all have their part of it.
#pragma omp barrier
    }
    const auto number = static_cast<std::size_t>(omp_get_thread_num());
    const auto members = std::min(wanted, static_cast<std::size_t>(omp_get_num_threads()));
    if (number < members) member(number, members);
  }
}

#else

namespace {

// The count that one of OpenMP's variables starts with, or kMaxThreads. joblib, Dask and job
// schedulers limit the threads of a process through these, so the pool obeys them too.
std::size_t limit_set_by(const char* variable) noexcept {
  const std::size_t count = std::strtoull(environment_variable(variable).c_str(), nullptr, 10);
  return count == 0 ? kMaxThreads : std::min(count, kMaxThreads);
}

const std::size_t kThreadLimit = limit_set_by("OMP_THREAD_LIMIT");
std::atomic<std::size_t> default_limit = limit_set_by("OMP_NUM_THREADS");

// It is never destroyed, because a daemon thread may be using it while the process ends.
ThreadPool* pool = new ThreadPool;

// A forked child has none of the pool's threads, and one of them may have held its lock.
[[maybe_unused]] const bool kWatchesForks = on_fork(nullptr, [] { pool = new ThreadPool; });

}  // namespace

bool built_with_openmp() { return false; }

std::size_t max_team_size() { return kThreadLimit; }

std::size_t available_threads() {
  return std::min({default_limit.load(), kThreadLimit, allowed_cpus()});
}

void limit_threads(std::size_t threads) { default_limit = std::max<std::size_t>(threads, 1); }

void run_team(std::size_t wanted, std::size_t /*allowed*/, const TeamMember& member) {
  pool->run(wanted, member);
}

#endif

}  // namespace nearvote
