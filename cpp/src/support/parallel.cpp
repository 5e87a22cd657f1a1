#include "support/parallel.hpp"

#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <new>
#include <string_view>
#include <thread>
#include <vector>

#include "nearvote/arithmetic.hpp"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#endif

#if defined(_OPENMP) && defined(__ELF__) && !defined(KMP_VERSION_MAJOR)
// Only LLVM's and Intel's runtimes define this. With any other, its address is null.
extern "C" [[gnu::weak, gnu::visibility("default")]] int kmp_get_blocktime();
#endif

namespace nearvote {
namespace {

constexpr std::chrono::milliseconds kMonitorPeriod{50};

// Unwinds a thread whose step has stopped for a reason that another thread recorded.
struct Stopped : std::exception {};

// Kept across steps, so that a call made of many short ones is monitored too.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization,cert-err58-cpp): constinit cannot throw.
constinit thread_local std::chrono::steady_clock::time_point last_monitored;

// Lets the calling thread go on answering its monitor while others finish their last tasks.
class FinishLine {
 public:
  void cross() {
    const std::scoped_lock lock(mutex_);
    ++crossed_;
    changed_.notify_one();
  }

  void await(std::size_t others, Worker& caller) {
    // Most steps end within moments on all threads, and waking a sleeper would take longer.
    constexpr std::chrono::milliseconds kSpin{1};
    const auto all_crossed = [&] { return crossed_ == others; };
    const auto start = std::chrono::steady_clock::now();
    while (!all_crossed() && std::chrono::steady_clock::now() - start < kSpin) {
      std::this_thread::yield();
    }
    while (!all_crossed()) {
      caller.checkpoint();
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, kMonitorPeriod, all_crossed);
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<std::size_t> crossed_ = 0;
};

// Takes a thread's number, which is 0 for the caller, and how many threads take part.
using TeamMember = std::function<void(std::size_t, std::size_t)>;

#ifdef _OPENMP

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
int prepare_for_forks() noexcept {
  if (runtime_is_llvm()) {
    return pthread_atfork(nullptr, nullptr, [] { threads_lost_in_fork = true; });
  }
  const auto release_pool = [] {
    omp_pause_resource_all(omp_pause_soft);
    pooled_threads = 1;
  };
  return pthread_atfork(release_pool, nullptr, nullptr);
}

// On loading, because another library may fill the pool before our first parallel region.
[[maybe_unused]] const int kForkHandlerStatus = prepare_for_forks();

int usable_cpus() {
#ifdef __linux__
  // libomp reads the affinity mask only once. Where it binds threads, the mask is of its own
  // making.
  cpu_set_t mask;
  if (runtime_is_llvm() && omp_get_proc_bind() == omp_proc_bind_false &&
      sched_getaffinity(0, sizeof mask, &mask) == 0) {
    return CPU_COUNT(&mask);
  }
#endif
  return omp_get_num_procs();
}

// Address space held back for a moment, to learn that it is there.
class Headroom {
 public:
  explicit Headroom(std::size_t bytes)
      : bytes_(bytes),
        start_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (start_ == MAP_FAILED) throw std::bad_alloc();
  }
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;
  ~Headroom() { munmap(start_, bytes_); }

 private:
  std::size_t bytes_;
  void* start_;
};

// OMP_STACKSIZE in bytes, or 0. It is a number with the unit B, K, M or G, and K by default.
std::size_t requested_stack_size() noexcept {
  const char* text = std::getenv("OMP_STACKSIZE");  // NOLINT(concurrency-mt-unsafe): on loading
  if (!text) return 0;
  char* unit = nullptr;
  const std::size_t count = std::strtoull(text, &unit, 10);
  while (*unit == ' ') ++unit;
  const std::size_t place = std::string_view("bkmgBKMG").find(*unit);
  return count << (place == std::string_view::npos ? 10 : place % 4 * 10);
}

const std::size_t kStackSize = requested_stack_size();

// The process ends when OpenMP cannot start a thread, or the loader cannot give one its
// thread-local data. So try the new threads first, with some memory to spare.
void require_room_for(std::size_t new_threads) {
  constexpr std::size_t kSpareBytes = std::size_t{4} << 20;
  const Headroom spare(kSpareBytes);
  std::vector<pthread_t> trials(new_threads);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (kStackSize > 0) pthread_attr_setstacksize(&attributes, kStackSize);
  const auto do_nothing = [](void*) -> void* { return nullptr; };
  std::size_t started = 0;
  while (started < new_threads &&
         pthread_create(&trials[started], &attributes, do_nothing, nullptr) == 0) {
    ++started;
  }
  pthread_attr_destroy(&attributes);
  for (std::size_t i = 0; i < started; ++i) pthread_join(trials[i], nullptr);
  if (started < new_threads) throw std::bad_alloc();
}

// A thread's first throw allocates this, and aborts if memory has run out by then.
void reserve_exception_state() {
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
}

void run_team(std::size_t wanted, std::size_t allowed, const TeamMember& member) {
  // libgomp ends the threads that a smaller team leaves out, so those stay in it and idle.
  const std::size_t threads = std::clamp(pooled_threads, wanted, allowed);
  const bool grows = threads > pooled_threads;
  if (grows) require_room_for(threads - pooled_threads);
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

void run_team(std::size_t /*wanted*/, std::size_t /*allowed*/, const TeamMember& member) {
  member(0, 1);
}

#endif

}  // namespace

#ifdef _OPENMP

bool built_with_openmp() { return true; }

std::size_t available_threads() {
  if (threads_lost_in_fork) return 1;
  return static_cast<std::size_t>(
      std::min({omp_get_max_threads(), omp_get_thread_limit(), usable_cpus()}));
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
  const std::size_t allowed = tasks == 1 ? 1 : thread_count(execution);
  if (allowed == 1) {
    const DefaultArithmetic arithmetic;
    Worker worker(shared, &execution);
    body(worker);
    return;
  }
  std::exception_ptr failure;
  FinishLine finish_line;
  run_team(std::min(tasks, allowed), allowed, [&](std::size_t number, std::size_t members) {
    const DefaultArithmetic arithmetic;
    const bool is_caller = number == 0;
    try {
      Worker worker(shared, is_caller ? &execution : nullptr);
      body(worker);
      if (is_caller && execution.monitor) finish_line.await(members - 1, worker);
    } catch (...) {
      if (!shared.stopped.exchange(true)) failure = std::current_exception();
    }
    if (!is_caller) finish_line.cross();
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace nearvote
