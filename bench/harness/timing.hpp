#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace nearvote::bench {

// The best of a few runs, divided by the number of items that one call deals with.
template <class Call>
double best_seconds(std::size_t items, Call call) {
  using Clock = std::chrono::steady_clock;
  auto best = Clock::duration::max();
  for (int run = 0; run < 3; ++run) {
    const auto start = Clock::now();
    call();
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count() / static_cast<double>(items);
}

}  // namespace nearvote::bench
