#pragma once

#include <cstddef>

#include "nearvote/execution.hpp"

namespace nearvote {

// The execution for one step of a longer search, which it borrows. Throughout the step, it reports
// that `done` of `total` queries are done.
inline Execution stalled_at(std::size_t done, std::size_t total, const Execution& execution) {
  if (!execution.monitor) return execution;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  return {execution.threads, [&execution, share](double) { execution.monitor(share); }};
}

}  // namespace nearvote
