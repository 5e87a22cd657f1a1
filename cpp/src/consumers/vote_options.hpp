#pragma once

#include "nearvote/matrix.hpp"
#include "nearvote/vote.hpp"
#include "support/require.hpp"

namespace nearvote {

inline void require_valid(const VoteOptions& options, const Outcomes& outcomes) {
  require(outcomes.class_count > 0, "A vote needs class labels.");
  require(options.class_weights.empty() || options.class_weights.size() == outcomes.class_count,
          "There must be one class weight per class.");
  for (const double weight : options.class_weights) {
    require(weight >= 0 && weight <= kMaxMagnitude, "Class weights must lie between 0 and 1e150.");
  }
}

}  // namespace nearvote
