#pragma once

#include <cstdint>
#include <span>

#include "nearvote/neighborhood.hpp"
#include "nearvote/rule.hpp"

namespace nearvote {

// Class scores this close, as shares of their total, are tied.
inline constexpr double kVoteTolerance = 1e-12;

enum class VoteTies : std::uint8_t {
  first,    // the lowest class
  nearest,  // the class met first; of several met in one group, the lowest
};

struct VoteOptions {
  VoteTies ties = VoteTies::first;
  std::span<const double> class_weights = {};  // multiply the scores; empty: all 1
};

void predict_classes(const NeighborhoodSource& source, const Rule& rule, const VoteOptions& options,
                     std::span<std::int32_t> classes);

// queries x classes. Negative scores count as 0, and tied leaders get exactly equal values.
void predict_probabilities(const NeighborhoodSource& source, const Rule& rule,
                           const VoteOptions& options, std::span<double> probabilities);

}  // namespace nearvote
