#pragma once

#include <algorithm>

#include "nearvote/matrix.hpp"
#include "nearvote/vote.hpp"
#include "support/require.hpp"

namespace nearvote {

inline void require_valid(const VoteOptions& options, const Outcomes& outcomes) {
  require(outcomes.task.classifies(), "A vote needs class labels.");
  require(options.class_weights.empty() || options.class_weights.size() == outcomes.task.width(),
          "There must be one class weight per class.");
  for (const double weight : options.class_weights) {
    require(weight >= 0 && weight <= kMaxMagnitude, "Class weights must lie between 0 and 1e150.");
  }
  require(options.class_weights.empty() || std::ranges::max(options.class_weights) > 0,
          "At least one class must have a positive weight.");
}

inline double weight_of_class(const VoteOptions& options, std::size_t label) {
  return options.class_weights.empty() ? 1 : options.class_weights[label];
}

// A class is eligible if it has any weight. The first such wins a vote in which no voter had any.
inline std::size_t first_eligible_class(const VoteOptions& options) {
  std::size_t label = 0;
  while (weight_of_class(options, label) == 0) ++label;
  return label;
}

}  // namespace nearvote
