#include "parallel.hpp"

#include <exception>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace nearvote {
namespace {

constexpr std::chrono::milliseconds kMonitorPeriod{50};

// Unwinds a thread whose step has stopped for a reason that another thread recorded.
struct Stopped : std::exception {};

// Kept across steps, so that a call made of many short ones is monitored too.
thread_local std::chrono::steady_clock::time_point last_monitored;

#ifdef _OPENMP

// The threads that OpenMP keeps waiting for this thread's next parallel region, itself included.
thread_local std::size_t pooled_threads = 1;
std::atomic<bool> threads_lost_in_fork = false;

// A forked child has none of its parent's threads, and would wait for them for ever. libgomp can
// give its pool up before the fork; LLVM's libomp cannot, so its child runs on one thread.
void prepare_for_forks() {
#ifdef KMP_VERSION_MAJOR
  pthread_atfork(nullptr, nullptr, [] { threads_lost_in_fork = true; });
#else
  const auto release_pool = [] {
    omp_pause_resource_all(omp_pause_soft);
    pooled_threads = 1;
  };
  pthread_atfork(release_pool, nullptr, nullptr);
#endif
}

// OpenMP ends the process when it cannot start a thread, so try the new ones first.
void require_room_for(std::size_t threads) {
  std::vector<std::thread> trials;
  trials.reserve(threads);
  bool failed = false;
  try {
    while (pooled_threads + trials.size() < threads) trials.emplace_back([] {});
  } catch (const std::exception&) {
    failed = true;
  }
  for (auto& trial : trials) trial.join();
  if (failed) throw std::bad_alloc();
  pooled_threads = threads;
}

void run_team(std::size_t threads, const std::function<void(bool)>& member) {
  static std::once_flag once;
  std::call_once(once, prepare_for_forks);
  require_room_for(threads);
#pragma omp parallel num_threads(static_cast<int>(threads))
  {
    // Allocates the thread's exception state now: a first throw that finds no memory for it aborts.
    [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
    member(omp_get_thread_num() == 0);
  }
}

#else

void run_team(std::size_t /*threads*/, const std::function<void(bool)>& member) { member(true); }

#endif

}  // namespace

#ifdef _OPENMP

bool built_with_openmp() { return true; }

std::size_t available_threads() {
  return static_cast<std::size_t>(std::min(omp_get_max_threads(), omp_get_num_procs()));
}

std::size_t thread_count(const Execution& execution) {
  constexpr std::size_t kMaxThreads = 1024;
  if (threads_lost_in_fork) return 1;
  return execution.threads == 0 ? available_threads() : std::min(execution.threads, kMaxThreads);
}

#else

bool built_with_openmp() { return false; }
std::size_t available_threads() { return 1; }
std::size_t thread_count(const Execution& /*execution*/) { return 1; }

#endif

std::optional<std::size_t> Worker::next_task() {
  checkpoint();
  const std::size_t task = shared_->next_task.fetch_add(1, std::memory_order_relaxed);
  return task < shared_->tasks ? std::optional(task) : std::nullopt;
}

void Worker::checkpoint() {
  if (shared_->stopped.load(std::memory_order_relaxed)) throw Stopped();
  if (!execution_ || !execution_->monitor) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_monitored < kMonitorPeriod) return;
  last_monitored = now;
  const std::size_t begun = std::min(shared_->next_task.load(), shared_->tasks);
  execution_->monitor(static_cast<double>(begun) / static_cast<double>(shared_->tasks));
}

void run_workers(std::size_t tasks, const Execution& execution,
                 const std::function<void(Worker&)>& body) {
  if (tasks == 0) return;
  Worker::Shared shared{tasks};
  const std::size_t threads = tasks == 1 ? 1 : std::min(tasks, thread_count(execution));
  if (threads == 1) {
    Worker worker(shared, &execution);
    body(worker);
    return;
  }
  std::exception_ptr failure;
  run_team(threads, [&](bool is_caller) {
    try {
      Worker worker(shared, is_caller ? &execution : nullptr);
      body(worker);
    } catch (...) {
      if (!shared.stopped.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace nearvote
