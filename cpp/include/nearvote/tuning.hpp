#pragma once

// Many rules, judged from one search.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/neighborhood.hpp"
#include "nearvote/rule.hpp"
#include "nearvote/vote.hpp"

namespace nearvote {

enum class Loss : std::uint8_t { brier, error_rate, log_loss, squared_error, absolute_error };

// The truth holds the right answer to each query of a source, and how much the query counts.
struct Truth {
  std::span<const std::int32_t> labels = {};
  std::span<const double> targets = {};  // queries x targets
  std::span<const double> weights = {};
  // The losses are summed in batches, whose spread gives a standard error.
  std::size_t batch_count = 1;
  std::span<const std::int32_t> batches = {};  // by query; empty: query % batch_count
  // By class. If given, there is a second measure: -log(the true class's share + its floor).
  std::span<const double> log_floors = {};
};

// The weighted sums of the losses, as measures x batches x rules. Each target is a measure of its
// own.
std::vector<double> score_rules(const NeighborhoodSource& source,
                                std::span<const Rule* const> rules, const Truth& truth, Loss loss,
                                const VoteOptions& options = {});

// The probabilities or the means under every rule, as queries x rules x classes or targets. They
// serve losses that are not sums over the queries.
void answer_under_rules(const NeighborhoodSource& source, std::span<const Rule* const> rules,
                        const VoteOptions& options, std::span<double> answers);

}  // namespace nearvote
