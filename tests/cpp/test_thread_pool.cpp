// The pool is tested directly, so that builds with OpenMP, and their sanitizers, cover it too.

#include <atomic>
#include <chrono>
#include <set>
#include <thread>
#include <vector>

#include "check.hpp"
#include "support/thread_pool.hpp"

namespace nearvote::test {
namespace {

// The threads of a team, by their numbers. Each waits for all the others, so they run at once.
std::vector<std::thread::id> threads_of_team(ThreadPool& pool, std::size_t size) {
  std::vector<std::thread::id> threads(size);
  std::atomic<std::size_t> arrived = 0;
  pool.run(size, [&](std::size_t number, std::size_t members) {
    ++arrived;
    while (arrived < members) std::this_thread::yield();
    threads[number] = std::this_thread::get_id();
  });
  return threads;
}

bool is_whole_team(const std::vector<std::thread::id>& threads) {
  const std::set distinct(threads.begin(), threads.end());
  return threads[0] == std::this_thread::get_id() && distinct.size() == threads.size() &&
         !distinct.contains({});
}

TEST(a_pool_runs_a_team_at_once_and_reuses_its_threads_awake_or_asleep) {
  ThreadPool pool;
  std::set<std::thread::id> used;
  for (const int pause : {0, 5}) {
    for (const std::size_t size : {2, 5, 1, 3, 5}) {
      const auto threads = threads_of_team(pool, size);
      CHECK(is_whole_team(threads));
      used.insert(threads.begin(), threads.end());
      std::this_thread::sleep_for(std::chrono::milliseconds(pause));
    }
  }
  CHECK(used.size() == 5);
}

TEST(a_pool_gives_each_of_several_callers_a_whole_team) {
  ThreadPool pool;
  std::atomic<int> whole_teams = 0;
  std::vector<std::thread> callers(3);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (std::size_t round = 0; round < 30; ++round) {
        if (is_whole_team(threads_of_team(pool, 2 + round % 3))) ++whole_teams;
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(whole_teams == 90);
}

TEST(a_pool_runs_a_team_within_a_team_on_its_caller_alone) {
  ThreadPool pool;
  std::atomic<std::size_t> inner_members = 0;
  pool.run(3, [&](std::size_t, std::size_t) {
    pool.run(4, [&](std::size_t, std::size_t members) { inner_members += members; });
  });
  CHECK(inner_members == 3);
}

}  // namespace
}  // namespace nearvote::test
