#pragma once

#include <cstddef>

#include "nearvote/simd_level.hpp"
#include "stages.hpp"

namespace nearvote::bench {

// Each time is the best of a few runs, in seconds.
struct NetworkRun {
  Problem embedded;      // the rows and queries at their learned coordinates
  double embedding = 0;  // per query, for the first 8 axes of a quantized network of 96 units
  double step = 0;       // of training that network on 256 rows, on one thread and the best level
  bool is_right = true;
};

NetworkRun run_networks(const Problem& problem, SimdLevel level, std::size_t threads);

}  // namespace nearvote::bench
