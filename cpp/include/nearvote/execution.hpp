#pragma once

#include <cstddef>
#include <functional>

namespace nearvote {

// How one call runs. Nothing here changes an answer.
struct Execution {
  // 0 stands for available_threads().
  std::size_t threads = 0;
  // Called on the calling thread about every 50 ms with the share of the current step that is done.
  // If it throws, all threads stop and the call rethrows.
  std::function<void(double)> monitor = nullptr;
};

// What OpenMP's settings and the affinity mask allow now; 1 in a build without OpenMP.
std::size_t available_threads();

bool built_with_openmp();

}  // namespace nearvote
