#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "nearvote/rule.hpp"

namespace nearvote {

// A rule table holds rules that use distances alike, side by side and longest first. A rank's row
// holds a weight for each rule that reaches it, so one vectorised loop casts a voter's vote under
// all of them.
class RuleTable {
 public:
  // `members` are places in `rules`.
  RuleTable(std::span<const Rule* const> rules, std::vector<std::size_t> members)
      : members_(std::move(members)) {
    std::ranges::stable_sort(members_, std::greater(),
                             [&](std::size_t member) { return rules[member]->ranks(); });
    for (const std::size_t member : members_) rules_.push_back(rules[member]);
    row_starts_.push_back(0);
    for (std::size_t rank = 0; rank < std::min(longest().ranks(), kMostRows); ++rank) {
      for (const Rule* rule : rules_) {
        if (rank >= rule->ranks()) break;
        weights_.push_back(rule->weights()[rank]);
      }
      row_starts_.push_back(weights_.size());
    }
  }

  std::span<const std::size_t> members() const { return members_; }
  const Rule& longest() const { return *rules_[0]; }
  std::size_t row_count() const { return row_starts_.size() - 1; }
  std::span<const double> row(std::size_t rank) const {
    return {&weights_[row_starts_[rank]], row_starts_[rank + 1] - row_starts_[rank]};
  }

  // Each rule's weight per unit of mass between `before` and `before + mass`, for the rules that
  // reach so far. The result lives in the table or in `scratch`.
  std::span<const double> mean_weights(double before, double mass,
                                       std::vector<double>& scratch) const {
    constexpr double kMostRowsAdded = 4;
    const auto reach = static_cast<double>(longest().ranks());
    if (before >= reach) return {};
    const double end = std::min(before + mass, reach);
    const auto first = static_cast<std::size_t>(before);
    if (first >= row_count() || end > static_cast<double>(row_count()) ||
        end - before > kMostRowsAdded) {
      scratch.clear();
      for (const Rule* rule : rules_) {
        if (first >= rule->ranks()) break;
        scratch.push_back(rule->weight_on(before, mass) / mass);
      }
      return scratch;
    }
    if (before + mass <= static_cast<double>(first + 1)) return row(first);

    scratch.assign(row(first).size(), 0.0);
    for (std::size_t rank = first; static_cast<double>(rank) < end; ++rank) {
      const auto start = static_cast<double>(rank);
      const double share = (std::min(end, start + 1) - std::max(before, start)) / mass;
      const std::span<const double> weights = row(rank);
      for (std::size_t i = 0; i < weights.size(); ++i) scratch[i] += share * weights[i];
    }
    return scratch;
  }

 private:
  // Longer rules serve heavy piles, each of which covers many ranks at once.
  static constexpr std::size_t kMostRows = 4096;

  std::vector<std::size_t> members_;
  std::vector<const Rule*> rules_;  // by member
  std::vector<double> weights_;
  std::vector<std::size_t> row_starts_;
};

}  // namespace nearvote
