#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>

#include "nearvote/execution.hpp"

namespace nearvote {

constexpr std::size_t ceil_div(std::size_t count, std::size_t size) {
  return (count + size - 1) / size;
}

// One thread's view of a parallel step.
class Worker {
 public:
  struct Shared {
    std::size_t tasks;
    std::atomic<std::size_t> next_task = 0;
    std::atomic<bool> stopped = false;
  };

  // Only the calling thread's worker is given the execution, whose monitor it calls.
  Worker(Shared& shared, const Execution* execution) : shared_(&shared), execution_(execution) {}

  std::optional<std::size_t> next_task();

  // Throws if the step was interrupted or another thread failed. A long task calls it as it goes.
  void checkpoint();

 private:
  Shared* shared_;
  const Execution* execution_;
};

std::size_t thread_count(const Execution& execution);

// Runs `body` once on each thread, under DefaultArithmetic; it takes tasks until none is left. The
// first exception stops all threads and is rethrown here.
void run_workers(std::size_t tasks, const Execution& execution,
                 const std::function<void(Worker&)>& body);

// Calls body(begin, end) on pieces of [0, count), where an item touches about `item_size` values.
template <class Body>
void parallel_ranges(std::size_t count, std::size_t item_size, const Execution& execution,
                     Body body) {
  constexpr std::size_t kValuesPerTask = std::size_t{1} << 16;
  const std::size_t grain = ceil_div(kValuesPerTask, std::max<std::size_t>(item_size, 1));
  if (count <= grain) {
    body(std::size_t{0}, count);
    return;
  }
  run_workers(ceil_div(count, grain), execution, [&](Worker& worker) {
    while (const auto task = worker.next_task()) {
      body(*task * grain, std::min(count, (*task + 1) * grain));
    }
  });
}

// The same pieces in order on the calling thread, so that a long serial loop can be interrupted.
template <class Body>
void serial_ranges(std::size_t count, std::size_t item_size, const Execution& execution,
                   Body body) {
  parallel_ranges(count, item_size, {.threads = 1, .monitor = execution.monitor}, body);
}

}  // namespace nearvote
