#pragma once

#include <cstddef>
#include <list>
#include <mutex>

#include "support/team.hpp"

namespace nearvote {

// A thread pool lends waiting threads to teams, and starts more when it has too few. Several
// threads may call run() at once, and each gets helpers of its own.
class ThreadPool {
 public:
  ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Runs `member` on the caller and `size` - 1 helpers. A team within a team is its caller alone,
  // as in OpenMP. Throws std::bad_alloc, with nothing run, if the helpers cannot start.
  void run(std::size_t size, const TeamMember& member);

 private:
  class Helper;
  // Helpers move between lists without allocating, so giving them back cannot fail.
  using Helpers = std::list<Helper>;

  Helpers borrow(std::size_t count);

  std::mutex mutex_;
  Helpers idle_;
};

}  // namespace nearvote
