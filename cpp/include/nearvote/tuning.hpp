#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/neighborhood.hpp"
#include "nearvote/rule.hpp"
#include "nearvote/vote.hpp"

namespace nearvote {

enum class Loss : std::uint8_t { brier, error_rate, log_loss, squared_error, absolute_error };

// The right answer to each query of a source, and how much the query counts.
struct Cases {
  std::span<const std::int32_t> labels = {};
  std::span<const double> targets = {};  // queries x targets
  std::span<const double> weights = {};
  std::size_t folds = 1;  // query i belongs to fold i % folds
};

// Scores every rule from one search. Returns the weighted sums of the losses, folds x rules.
std::vector<double> score_rules(const NeighborhoodSource& source,
                                std::span<const Rule* const> rules, const Cases& cases, Loss loss,
                                const VoteOptions& options = {});

}  // namespace nearvote
