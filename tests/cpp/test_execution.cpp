#include <atomic>
#include <chrono>
#include <new>
#include <thread>

#include "check.hpp"
#include "nearvote/neighbors.hpp"
#include "samples.hpp"
#include "support/parallel.hpp"

namespace nearvote::test {
namespace {

struct Interrupt : std::exception {};

// Waits until the monitor is due, so that the next call's first checkpoint throws.
Execution interrupted(std::size_t threads) {
  std::this_thread::sleep_for(std::chrono::milliseconds(60));
  return {threads, [](double) { throw Interrupt(); }};
}

std::vector<std::int64_t> nearest_rows(const Index& index, const Table& queries,
                                       const Execution& execution) {
  std::vector<std::int64_t> rows(queries.rows() * 5);
  find_neighbors(index, queries.matrix(), {5, rows}, execution);
  return rows;
}

TEST(every_task_runs_once_on_no_more_threads_than_allowed) {
  for (const std::size_t threads : {4, 1, 2, 9, 3}) {
    for (const std::size_t tasks : {0, 1, 2, 1000}) {
      std::vector<int> runs(tasks, 0);
      std::atomic<std::size_t> workers = 0;
      run_workers(tasks, {threads}, [&](Worker& worker) {
        ++workers;
        while (const auto task = worker.next_task()) ++runs[*task];
      });
      CHECK(runs == std::vector<int>(tasks, 1));
      CHECK(workers <= std::min(tasks, threads));
    }
  }
}

TEST(an_interrupt_stops_building) {
  const Sample sample = make_sample(Shape::continuous, 20'000, 4, 1);
  for (const std::size_t threads : {1, 3}) {
    CHECK_THROWS(Interrupt, Index(sample.rows.matrix(), {}, interrupted(threads)));
  }
}

TEST(an_interrupt_stops_a_search_and_leaves_the_index_usable) {
  const Sample sample = make_sample(Shape::continuous, 2000, 6, 300);
  for (const IndexOptions& options : every_engine()) {
    const Index index(sample.rows.matrix(), options);
    const auto before = nearest_rows(index, sample.queries, {});
    CHECK_THROWS(Interrupt, nearest_rows(index, sample.queries, interrupted(3)));
    CHECK(nearest_rows(index, sample.queries, {}) == before);
  }
}

TEST(an_interrupt_reaches_other_threads_after_the_caller_has_no_work_left) {
  const auto caller = std::this_thread::get_id();
  const auto endless_on_other_threads = [&](Worker& worker) {
    while (std::this_thread::get_id() != caller) worker.checkpoint();
  };
  CHECK_THROWS(Interrupt, run_workers(2, interrupted(2), endless_on_other_threads));
}

TEST(a_failure_on_any_thread_stops_the_rest_and_reaches_the_caller) {
  for (const std::size_t failing_task : {0, 1, 500}) {
    const auto body = [&](Worker& worker) {
      while (const auto task = worker.next_task()) {
        if (*task == failing_task) throw std::bad_alloc();
      }
    };
    CHECK_THROWS(std::bad_alloc, run_workers(SIZE_MAX / 2, {3}, body));
  }
}

TEST(threads_share_an_index) {
  const Sample sample = make_sample(Shape::continuous, 2000, 6, 300);
  for (const IndexOptions& options : every_engine()) {
    const Index index(sample.rows.matrix(), options);
    std::array<std::vector<std::int64_t>, 3> found;
    std::vector<std::thread> callers;
    callers.reserve(found.size());
    for (auto& rows : found) {
      callers.emplace_back([&] { rows = nearest_rows(index, sample.queries, {2}); });
    }
    for (std::thread& caller : callers) caller.join();
    for (const auto& rows : found) CHECK(rows == nearest_rows(index, sample.queries, {1}));
  }
}

}  // namespace
}  // namespace nearvote::test
