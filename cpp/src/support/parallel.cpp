#include "support/parallel.hpp"

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "nearvote/arithmetic.hpp"
#include "support/team.hpp"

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

}  // namespace

std::size_t thread_count(const Execution& execution) {
  return execution.threads == 0 ? available_threads()
                                : std::min(execution.threads, max_team_size());
}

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
