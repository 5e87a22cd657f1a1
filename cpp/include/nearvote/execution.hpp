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

// How many threads OpenMP's settings and the affinity mask allow now.
std::size_t available_threads();

// Sets the limit on available_threads() that OMP_NUM_THREADS sets at the start. With OpenMP it
// holds for the calling thread, and without it for the process.
void limit_threads(std::size_t threads);

// Whether the threads are OpenMP's. If not, they come from a pool of nearvote's own.
bool built_with_openmp();

}  // namespace nearvote
